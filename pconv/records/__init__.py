"""Records: one small JSON file per scored run, tracked in git. All results derive from them."""
