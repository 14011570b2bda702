//! Tells the sandbox of each command, so that it can hold the writes against the preview and etcd's quorum.

use std::ffi::OsStr;
use std::fs::File;
use std::sync::Arc;

use reqwest::Method;
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use super::SERVER;

#[derive(Clone)]
pub struct Audit {
    account: String,
    /// A killed command's last request can arrive after it has gone, so its output outlives it.
    outputs: Arc<TempDir>,
}

impl Audit {
    pub fn of(account: &str) -> Self {
        Self {
            account: account.to_owned(),
            outputs: Arc::new(TempDir::new().unwrap()),
        }
    }

    /// The name for a command's user agent, and the file for its standard output.
    pub fn announce(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> (String, File) {
        let stdout = NamedTempFile::new_in(self.outputs.path()).unwrap();
        let (stdout, path) = stdout.keep().unwrap();
        let args = args.into_iter();
        let args = Vec::from_iter(args.map(|arg| arg.as_ref().to_string_lossy().into_owned()));
        let command = json!({"args": args, "stdout": path});
        let reply = SERVER.control(&self.account, Method::POST, "commands", &command);
        (
            reply.unwrap()["app_id"].as_str().unwrap().to_owned(),
            stdout,
        )
    }

    pub fn assert_clean(&self) {
        let found = SERVER.control(&self.account, Method::DELETE, "violations", &json!({}));
        let found: Vec<String> = serde_json::from_value(found.unwrap()).unwrap();
        assert!(found.is_empty(), "{}", found.join("\n\n"));
    }
}

/// The checks themselves, on a real cluster and kedger's real previews.
mod tests {
    use serde_json::Value;

    use super::super::{REGION, Sandbox};
    use super::*;

    fn three_members() -> Sandbox {
        let sandbox = Sandbox::new();
        let create = "create cluster --zones eu-west-1a --control-plane-count 3";
        sandbox.kedger(&[]).args(create.split(' ')).ok();
        sandbox.kedger(&["update", "cluster", "--yes"]).ok();
        sandbox
    }

    fn having(role: &str, sandbox: &Sandbox) -> Vec<Value> {
        let mut instances = sandbox.resources("instance");
        instances.retain(|it| it["Tags"][format!("k8s.io/role/{role}")].is_string());
        instances
    }

    /// Terminates instances in the name of a command that has printed `preview`.
    fn terminate_after(sandbox: &Sandbox, preview: &str, instances: &[Value]) {
        let (app_id, mut stdout) = sandbox.audit.announce(["rolling-update", "cluster"]);
        std::io::Write::write_all(&mut stdout, preview.as_bytes()).unwrap();
        let account = &sandbox.account;
        let signature = format!("Credential=SANDBOX{account}/20260101/{REGION}/ec2/aws4_request");
        for instance in instances {
            let id = instance["InstanceId"].as_str().unwrap();
            let request = SERVER.http.post(sandbox.url());
            request
                .header("authorization", &signature)
                .header("user-agent", format!("app/{app_id}"))
                .body(format!("Action=TerminateInstances&InstanceId.1={id}"))
                .send()
                .and_then(|reply| reply.error_for_status())
                .unwrap();
        }
    }

    fn complaint(check: impl FnOnce()) -> String {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
        *outcome.expect_err("the check passed").downcast().unwrap()
    }

    #[test]
    fn an_unannounced_termination_and_a_lost_majority_fail_a_test() {
        let sandbox = three_members();
        let roll = "rolling-update cluster --cloudonly --force --role control-plane";
        let preview = sandbox.kedger(&[]).args(roll.split(' ')).ok().stdout;
        let members = having("control-plane", &sandbox);

        terminate_after(&sandbox, &preview, &members[..1]);
        sandbox.audit.assert_clean();

        terminate_after(&sandbox, &preview, &having("node", &sandbox));
        let found = complaint(|| drop(sandbox.kedger(&["get", "ig"]).run()));
        assert!(
            found.contains("not in the preview: the end of i-"),
            "{found}"
        );

        terminate_after(&sandbox, &preview, &members[1..]);
        let found = complaint(|| drop(sandbox));
        assert!(found.contains("etcd lost its majority: 1 of 3"), "{found}");
        assert!(!found.contains("not in the preview"), "{found}");
    }
}
