"""Code and unit lookup, the site file and `MappedMessage`, for messages of any format."""
