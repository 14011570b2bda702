//! The AWS clients, and what every call shares: timeouts, retries, pacing and error messages.

mod bucket;
mod call;
mod ec2;
mod retry;

use std::sync::OnceLock;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};

pub use bucket::*;
pub use call::*;
pub use ec2::*;
pub use retry::*;

/// Reads the SDK's standard environment and files. Do it once: clients share its credentials and connections.
pub async fn load_config() -> SdkConfig {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(10))
        .operation_attempt_timeout(Duration::from_secs(30))
        .operation_timeout(Duration::from_secs(120))
        .build();
    let retries = RetryConfig::standard()
        .with_max_attempts(12)
        .with_initial_backoff(Duration::from_millis(200))
        .with_max_backoff(Duration::from_secs(5));
    aws_config::defaults(BehaviorVersion::latest())
        .timeout_config(timeouts)
        .retry_config(retries)
        .load()
        .await
}

/// For the EC2 calls that make a second resource when they are repeated.
pub fn without_retries() -> aws_sdk_ec2::config::Builder {
    aws_sdk_ec2::config::Builder::default().retry_config(RetryConfig::disabled())
}

macro_rules! clients {
    ($($name:ident: $sdk:ident,)*) => {
        /// Clients for one region, each made on first use.
        pub struct Aws {
            config: SdkConfig,
            $($name: OnceLock<$sdk::Client>,)*
        }

        impl Aws {
            pub fn new(config: &SdkConfig, region: &str) -> Self {
                let config = config.to_builder().region(Region::new(region.to_owned())).build();
                Self { config, $($name: OnceLock::new(),)* }
            }

            $(pub fn $name(&self) -> &$sdk::Client {
                self.$name.get_or_init(|| $sdk::Client::new(&self.config))
            })*
        }
    };
}

clients! {
    autoscaling: aws_sdk_autoscaling,
    classic_elb: aws_sdk_elasticloadbalancing,
    ec2: aws_sdk_ec2,
    elb: aws_sdk_elasticloadbalancingv2,
    events: aws_sdk_eventbridge,
    iam: aws_sdk_iam,
    route53: aws_sdk_route53,
    s3: aws_sdk_s3,
    sqs: aws_sdk_sqs,
    ssm: aws_sdk_ssm,
    sts: aws_sdk_sts,
}
