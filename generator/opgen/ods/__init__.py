"""`opgen import`: reads ODS through llvm-tblgen, and writes specs."""
