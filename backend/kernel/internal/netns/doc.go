// Package netns opens network namespaces, tells them apart, and runs code inside
// them. It is the only room that moves a thread to another namespace.
package netns
