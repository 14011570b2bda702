//! Rolling updates: observe, decide purely, act.
