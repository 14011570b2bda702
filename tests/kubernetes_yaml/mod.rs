//! Kubernetes's own YAML parser, for the unit and the integration tests.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use serde_json::Value;

/// It exits with this process, which holds its stdin.
static READER: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let reader = Command::new("go")
        .args(["run", "."])
        .current_dir(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/kubernetes_yaml"
        ))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn();
    Mutex::new(reader.expect("the tests need Go 1.22 or later on the PATH"))
});

/// The first document of the text, or why Kubernetes refuses it.
pub fn read(text: &str) -> Result<Value, String> {
    let mut reader = READER.lock().unwrap();
    writeln!(reader.stdin.as_mut().unwrap(), "{}", Value::from(text)).unwrap();
    let mut answer = String::new();
    BufReader::new(reader.stdout.as_mut().unwrap())
        .read_line(&mut answer)
        .unwrap();
    serde_json::from_str(&answer).expect("tests/kubernetes_yaml gave no answer")
}
