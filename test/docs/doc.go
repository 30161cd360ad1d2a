// Package docs holds the manual to the code: its links, its snippets and its tutorial.
package docs
