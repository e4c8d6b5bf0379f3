"""Tables of runs: composing, running, tabulating and plotting them."""
