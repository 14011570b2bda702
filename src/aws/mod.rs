//! The AWS clients, and what every call shares: timeouts, retries, pacing and error messages.

mod bucket;
mod call;

use std::sync::OnceLock;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};

pub use bucket::*;
pub use call::*;

/// Reads the SDK's standard environment and files. Do it once: clients share its credentials and connections.
pub async fn load_config() -> SdkConfig {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(10))
        .operation_attempt_timeout(Duration::from_secs(30))
        .build();
    aws_config::defaults(BehaviorVersion::latest())
        .timeout_config(timeouts)
        .retry_config(RetryConfig::standard().with_max_attempts(10))
        .load()
        .await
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
    sqs: aws_sdk_sqs,
    ssm: aws_sdk_ssm,
    sts: aws_sdk_sts,
}
