//! What commands do, apart from their arguments: load, lock, read, plan, apply.
