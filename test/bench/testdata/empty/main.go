// Command empty does nothing. What it takes is the cost of starting and ending a Go program.
package main

func main() {}
