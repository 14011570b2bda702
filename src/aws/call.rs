//! Turns the SDK's errors into ours.

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use super::retry::{THROTTLED, is_unanswered};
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
            None => unanswered(action, &error),
        })
    }
}

/// An error of ours has been named already.
impl<T> During<T> for Result<T> {
    fn during(self, _action: &str) -> Result<T> {
        self
    }
}

fn refused(action: &str, code: &str, message: Option<&str>) -> Error {
    let error = Error::new(format!(
        "{action}: {code}: {}",
        message.unwrap_or("no message")
    ))
    .with_code(code);
    match code {
        "AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation" => error.hint(format!("These credentials need {action}. docs/operator-policy.json has the whole policy.")),
        "ExpiredToken" | "ExpiredTokenException" | "RequestExpired" | "InvalidClientTokenId" | "InvalidAccessKeyId" | "SignatureDoesNotMatch" => {
            error.hint("AWS does not accept these credentials. Renew them, for example with `aws sso login`.")
        }
        _ if is_unanswered(&error) || THROTTLED.contains(&code) => {
            error.hint("AWS is failing or overloaded. Run the same command again in a few minutes.")
        }
        _ => match quota(action, code) {
            Some(quota) => error.hint(format!("The account has reached its quota of {quota}. Free some or raise it in Service Quotas, then run the same command again.")),
            None => error,
        },
    }
}

fn quota(action: &str, code: &str) -> Option<&'static str> {
    Some(match (code, action) {
        ("VpcLimitExceeded", _) => "VPCs per region",
        ("InternetGatewayLimitExceeded", _) => "internet gateways per region",
        ("AddressLimitExceeded", _) => "Elastic IP addresses per region",
        ("NatGatewayLimitExceeded", _) => "NAT gateways per availability zone",
        ("SubnetLimitExceeded", _) => "subnets per VPC",
        ("RouteTableLimitExceeded", _) => "route tables per VPC",
        ("RouteLimitExceeded", _) => "routes per route table",
        ("VpcEndpointLimitExceeded", _) => "gateway VPC endpoints per region",
        ("SecurityGroupLimitExceeded", _) => "security groups per region",
        ("RulesPerSecurityGroupLimitExceeded", _) => "rules per security group",
        ("VolumeLimitExceeded", _) => "EBS storage per region",
        ("TooManyLoadBalancers", _) => "Network Load Balancers per region",
        ("TooManyTargetGroups", _) => "target groups per region",
        ("LimitExceeded", "autoscaling:CreateAutoScalingGroup") => "Auto Scaling groups per region",
        ("LimitExceeded", "iam:CreateRole") => "roles per account",
        ("LimitExceeded", "iam:AttachRolePolicy") => "managed policies per role",
        _ => return None,
    })
}

fn unanswered(action: &str, cause: &(dyn std::error::Error + 'static)) -> Error {
    let error = Error::caused_by(cause).prefixed(action);
    if error.message().to_lowercase().contains("credential") {
        // The code tells retries that nothing was sent.
        error.with_code("NoCredentials").hint("No usable AWS credentials were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run `aws sso login`.")
    } else {
        error.hint("AWS did not answer. Check the network, the region's name and AWS_ENDPOINT_URL.")
    }
}
