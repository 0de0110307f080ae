"""One file for each choice of `sweep=`."""
