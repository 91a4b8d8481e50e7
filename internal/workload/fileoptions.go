package workload

// FileOptions say how to read a data set or a trace.
type FileOptions struct {
	// RowModels sends each row to the model that it names.
	RowModels bool
}

// Notice is a warning about a file.
type Notice struct{ Code, Message string }
