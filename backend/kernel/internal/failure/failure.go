// Package failure gives the kernel backend's errors their context.
package failure

import "fmt"

// During puts what was being done in front of an error. Nil stays nil.
func During(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}
