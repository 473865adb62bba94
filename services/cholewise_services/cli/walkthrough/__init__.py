"""The walkthrough that `cholewise demo` runs."""
