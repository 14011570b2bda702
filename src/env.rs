//! Settings from the environment.

/// An empty variable counts as unset, as CI systems often export one.
pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Who is running the command, for locks and history.
pub fn author() -> String {
    setting("KEDGER_AUTHOR").unwrap_or_else(|| {
        let user = setting("USER").or_else(|| setting("LOGNAME"));
        format!("{}@{}", user.as_deref().unwrap_or("unknown"), host())
    })
}

pub fn host() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}
