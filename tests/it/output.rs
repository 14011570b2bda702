//! What happens when the output cannot be written.

use std::fs::File;
use std::process::{Command, Stdio};

use crate::sandbox::{CLUSTER, Sandbox};

/// The exit code and stderr.
fn run(sandbox: &Sandbox, line: &str, stdout: impl Into<Stdio>) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_kedger"))
        .args(line.split(' '))
        .env_clear()
        .env("HOME", sandbox.home())
        .env("AWS_ACCESS_KEY_ID", format!("SANDBOX{}", sandbox.account))
        .env("AWS_SECRET_ACCESS_KEY", "sandbox")
        .env("AWS_ENDPOINT_URL", sandbox.url())
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("HTTPS_PROXY", sandbox.url())
        .env("SSL_CERT_FILE", &*crate::sandbox::AUTHORITY)
        .env("NO_PROXY", "127.0.0.1")
        .env("KEDGER_STATE_STORE", &sandbox.state_store)
        .env("KEDGER_CLUSTER_NAME", CLUSTER)
        .stdout(stdout)
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn stored() -> Sandbox {
    let sandbox = Sandbox::with_local_state();
    sandbox
        .kedger(&["create", "cluster", "--zones", "eu-west-1a"])
        .ok();
    sandbox
}

fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

/// A file that is open only for reading, and a full disk where the system has one to offer.
fn unwritable(sandbox: &Sandbox) -> Vec<File> {
    let read_only = File::open(sandbox.write("read-only", "")).unwrap();
    let full = File::options().write(true).open("/dev/full");
    full.into_iter().chain([read_only]).collect()
}

#[test]
fn only_a_closed_pipe_is_ignored() {
    let sandbox = stored();
    for line in [
        "get all -o yaml",
        "get all -o json",
        "get history",
        "update cluster",
        "schema",
        "completion bash",
        "version",
        "--version",
        "--help",
        "help update cluster",
    ] {
        for stdout in unwritable(&sandbox) {
            let (code, stderr) = run(&sandbox, line, stdout);
            assert_eq!(code, Some(1), "{line}: {stderr}");
            assert!(
                stderr.contains("cannot write to standard output"),
                "{line}: {stderr}"
            );
        }
        let (code, stderr) = run(&sandbox, line, closed_pipe());
        assert_eq!(code, Some(0), "{line}: {stderr}");
    }
}

#[test]
fn a_plan_that_could_not_be_shown_is_not_carried_out() {
    let sandbox = stored();
    for (line, vpcs) in [("update cluster --yes", 1), ("delete cluster --yes", 0)] {
        sandbox.clear_log();
        let (code, stderr) = run(&sandbox, line, unwritable(&sandbox).remove(0));
        assert_eq!(code, Some(1), "{stderr}");
        assert!(
            stderr.contains("cannot write to standard output"),
            "{stderr}"
        );
        assert_eq!(sandbox.writes(), [""; 0]);

        sandbox.kedger(&Vec::from_iter(line.split(' '))).ok();
        assert_eq!(sandbox.resources("vpc").len(), vpcs);
    }
}
