#!/bin/sh
# Compiles FILE.c to FILE.o, for little-endian machines. It needs clang,
# llvm-strip, and the headers of libbpf and Linux. On Debian:
#   apt-get install clang llvm libbpf-dev linux-libc-dev
set -eu
source=${1:?usage: build.sh FILE.c}
object=${source%.c}.o
clang -target bpfel -O2 -g -Wall -Werror -fdebug-compilation-dir=. \
	-idirafter "/usr/include/$(uname -m)-linux-gnu" -c "$source" -o "$object"
llvm-strip -g "$object"
