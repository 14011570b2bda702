//! Turns the SDK's errors into ours.

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use crate::error::{Error, Result};

pub trait During<T> {
    /// Names the call by its IAM action, such as `ec2:CreateVpc`, and keeps AWS's code and message.
    fn during(self, action: &str) -> Result<T>;
}

impl<T, E> During<T> for Result<T, SdkError<E, HttpResponse>>
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    fn during(self, action: &str) -> Result<T> {
        self.map_err(|error| match error.code() {
            Some(code) => refused(action, code, error.message()),
            None => Error::caused_by(&error).prefixed(action),
        })
    }
}

fn refused(action: &str, code: &str, message: Option<&str>) -> Error {
    Error::new(format!(
        "{action}: {code}: {}",
        message.unwrap_or("no message")
    ))
    .with_code(code)
}
