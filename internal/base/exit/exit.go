// Package exit defines the exit codes, and errors that carry one.
package exit

import (
	"errors"
	"fmt"
)

// The exit codes. A signal gives 128 plus its number.
const (
	OK         = 0
	Missed     = 1 // an SLO was missed, or a regression found
	Usage      = 2 // wrong usage or input; no load was sent
	Unmeasured = 3
	Undecided  = 4
)

type coded struct {
	code int
	error
}

func (c coded) Unwrap() error { return c.error }

// With gives an error its exit code. Nil stays nil.
func With(code int, err error) error {
	if err == nil {
		return nil
	}
	return coded{code, err}
}

// Errorf makes an error with an exit code.
func Errorf(code int, format string, args ...any) error {
	return With(code, fmt.Errorf(format, args...))
}

// Code is the exit code of an error; Unmeasured if it was given none.
func Code(err error) int {
	if err == nil {
		return OK
	}
	if c, ok := errors.AsType[coded](err); ok {
		return c.code
	}
	return Unmeasured
}
