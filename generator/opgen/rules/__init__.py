"""The expression language of specs, and the search for programs that keep or break its rules."""
