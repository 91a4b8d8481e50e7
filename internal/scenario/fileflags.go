package scenario

import "github.com/spf13/pflag"

// addFileFlags adds those that say how a data set or a trace is read.
func (c *Class) addFileFlags(f *pflag.FlagSet) {
	f.BoolVar(&c.File.RowModels, "row-models", c.File.RowModels, "send each row of a file to the model that it names")
}
