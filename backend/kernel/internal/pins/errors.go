package pins

import "errors"

var (
	// ErrLocked means that another Store has the folder open.
	ErrLocked = errors.New("another daemon is using the pin folder")
	// ErrLayout means that the folder has another version of the layout.
	ErrLayout = errors.New("the pin folder has an unknown layout")
	// ErrDotInName means that the folder's path cannot exist on a bpffs.
	ErrDotInName = errors.New("a bpffs allows no dot in a name")
)
