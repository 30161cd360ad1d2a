package kernel

import "github.com/podenroll/podenroll/backend/kernel/internal/discover"

func newProcResolver(root string) Resolver  { return discover.NewProc(root) }
func newDirResolver(dirs []string) Resolver { return discover.NewDirs(dirs) }
