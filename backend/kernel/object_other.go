//go:build !linux

package kernel

func loadObject(Object, *ObjectParts, Config) (*Backend, error) { return nil, errNotLinux }
func uninstall(Config, func(*Backend) error) error              { return errNotLinux }
