"""Each format of file as blocks of named columns."""
