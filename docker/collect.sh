#!/bin/sh
# collect.sh TREE PROGRAM: copies the libraries that PROGRAM loads into TREE, at the same paths.
set -eu
libraries=$(ldd "$2")
for library in $(echo "$libraries" | grep -o '/[^ ]*'); do
    install -D "$library" "$1$library"
done
