//go:build !linux

package install

import "errors"

func watch(string, func()) (stop func(), err error) { return nil, errors.ErrUnsupported }
