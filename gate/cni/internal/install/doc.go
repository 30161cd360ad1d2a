// Package install puts the plugin into the chain that the container runtime runs,
// keeps it there, and takes it out again.
//
// The runtime uses the first configuration in its folder, by name: the primary's.
// The plugin gets into its chain in three ways:
//
//   - A drop-in, NETWORK/zz-podenroll.conf, outlives a rewrite of the primary's file.
//     Only newer runtimes load it, and no file tells whether this one does.
//   - So an inline entry in the primary's list stands beside the drop-in, until the
//     runtime has been seen to call the drop-in.
//   - A primary that is a single plugin, and no list, cannot take an entry. It gets a
//     wrapper: a list of a copy of it and the entry, under a name that sorts first.
package install
