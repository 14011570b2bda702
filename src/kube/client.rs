//! A client for the API, with a short-lived credential that exists only in memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ::kube::config::{KubeConfigOptions, Kubeconfig};
use ::kube::{Client, Config};
use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::kubeconfig;
use crate::cluster::names::internal_api_name;
use crate::cluster::pki::Keys;
use crate::error::{Context, Error, Result};
use crate::ops::{self, Session};

/// The codes of errors from the API are HTTP statuses.
pub const NOT_FOUND: &str = "404";
pub const CONFLICT: &str = "409";
pub const TOO_MANY_REQUESTS: &str = "429";

const CREDENTIAL_LIFETIME: Duration = Duration::from_secs(3600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const ATTEMPTS: u32 = 3;

/// How a command reaches the API.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Access {
    /// Reach the API at this URL, such as a tunnel's, in place of the load balancer
    #[arg(long, value_name = "URL", value_parser = https_url)]
    pub api_server: Option<String>,
}

fn https_url(text: &str) -> Result<String, &'static str> {
    match text.parse::<http::Uri>() {
        Ok(url) if url.scheme_str() == Some("https") => Ok(text.to_owned()),
        _ => Err("expected a URL such as https://127.0.0.1:8443"),
    }
}

impl Access {
    /// Prepares a client. Nothing is sent to the API until it is used.
    pub async fn connect(&self, session: &Session) -> Result<Kube> {
        let (discovery, keys) = tokio::try_join!(ops::discovery(session), ops::keys(session))?;
        let balancer = || format!("https://{}", discovery.api_dns_name);
        Ok(Kube(Arc::new(Connection {
            server: self.api_server.clone().unwrap_or_else(balancer),
            certificate_name: internal_api_name(&session.manifest.name),
            keys,
            client: Mutex::new(None),
        })))
    }
}

#[derive(Clone)]
pub struct Kube(Arc<Connection>);

struct Connection {
    server: String,
    certificate_name: String,
    keys: Keys,
    client: Mutex<Option<(Instant, Client)>>,
}

impl Kube {
    pub fn keys(&self) -> &Keys {
        &self.0.keys
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let Some(text) = if_present(self.send_patiently(Method::GET, path, None).await)? else {
            return Ok(None);
        };
        serde_json::from_str(&text).context(format_args!("reading {path}"))
    }

    pub async fn nodes(&self) -> Result<Vec<super::Node>> {
        self.list(super::NODES).await
    }

    /// Every item of a collection. The path may have a query.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct Page<T> {
            metadata: Position,
            items: Vec<T>,
        }
        #[derive(Deserialize)]
        struct Position {
            #[serde(rename = "continue", default)]
            next: String,
        }

        let first = format!(
            "{path}{}limit=500",
            if path.contains('?') { '&' } else { '?' }
        );
        let mut url = first.clone();
        let mut items = Vec::new();
        loop {
            let text = self.send_patiently(Method::GET, &url, None).await?;
            let page: Page<T> =
                serde_json::from_str(&text).context(format_args!("reading {path}"))?;
            items.extend(page.items);
            if page.metadata.next.is_empty() {
                return Ok(items);
            }
            let token = utf8_percent_encode(&page.metadata.next, NON_ALPHANUMERIC);
            url = format!("{first}&continue={token}");
        }
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        let sent = self.send_patiently(Method::PATCH, path, Some(patch));
        sent.await.map(drop)
    }

    /// Sent once only, so that the caller sees a refusal at once.
    pub async fn post(&self, path: &str, body: &Value) -> Result<()> {
        self.send(Method::POST, path, Some(body)).await.map(drop)
    }

    /// Deletes the object with this uid, and not a later one of the same name.
    pub async fn delete(&self, path: &str, uid: &str) -> Result<()> {
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": uid}});
        match self
            .send_patiently(Method::DELETE, path, Some(&options))
            .await
        {
            Err(error) if !error.has_code(NOT_FOUND) && !error.has_code(CONFLICT) => Err(error),
            _ => Ok(()),
        }
    }

    /// The load balancer takes a while to notice a dead member, so a second try often lands elsewhere.
    async fn send_patiently(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<String> {
        for attempt in 1..ATTEMPTS {
            match self.send(method.clone(), path, body).await {
                Err(error) if is_transient(&error) => {
                    tokio::time::sleep(Duration::from_millis(100) * attempt).await;
                }
                outcome => return outcome,
            }
        }
        self.send(method, path, body).await
    }

    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<String> {
        let content_type = match method {
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = http::Request::builder()
            .method(&method)
            .uri(path)
            .header(http::header::CONTENT_TYPE, content_type)
            .body(body.map(Value::to_string).unwrap_or_default().into_bytes())?;
        let client = self.client().await?;
        let unreachable = |cause: Error| {
            cause.prefixed(format_args!("cannot reach the API at {}", self.0.server))
        };
        match tokio::time::timeout(REQUEST_TIMEOUT, client.request_text(request)).await {
            Ok(Ok(text)) => Ok(text),
            Ok(Err(::kube::Error::Api(status))) => {
                let causes = status.details.iter().flat_map(|details| &details.causes);
                let said: Vec<&str> = std::iter::once(status.message.as_str())
                    .chain(causes.map(|cause| cause.message.as_str()))
                    .collect();
                let resource = path.split('?').next().unwrap_or(path);
                Err(
                    Error::new(format!("{method} {resource}: {}", said.join(" ")))
                        .with_code(status.code.to_string()),
                )
            }
            Ok(Err(cause)) => Err(unreachable(root_cause(&cause))),
            Err(_) => Err(unreachable(Error::new("no answer"))),
        }
    }

    /// A roll can outlast a credential, so it is renewed at half its life.
    async fn client(&self) -> Result<Client> {
        let mut current = self.0.client.lock().await;
        if let Some((made, client)) = &*current
            && made.elapsed() < CREDENTIAL_LIFETIME / 2
        {
            return Ok(client.clone());
        }
        // Going through a kubeconfig gives the same proxy settings as kubectl has.
        let cluster =
            kubeconfig::cluster_entry(&self.0.server, &self.0.certificate_name, self.keys());
        let file: Kubeconfig = serde_json::from_value(json!({
            "current-context": "kedger",
            "contexts": [{"name": "kedger", "context": {"cluster": "kedger", "user": "kedger"}}],
            "clusters": [{"name": "kedger", "cluster": cluster}],
            "users": [{"name": "kedger", "user": kubeconfig::admin_entry(self.keys(), CREDENTIAL_LIFETIME)?}],
        }))?;
        let mut config =
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // It would retry a blocked eviction in silence.
        config.default_retry = false;
        let client = Client::try_from(config)?;
        *current = Some((Instant::now(), client.clone()));
        Ok(client)
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> Error {
    let chain = std::iter::successors(Some(error), |error| error.source());
    Error::new(chain.last().unwrap_or(error).to_string())
}

/// Whether the API was away or overloaded, as opposed to refusing.
pub fn is_transient(error: &Error) -> bool {
    error
        .code()
        .is_none_or(|code| code == TOO_MANY_REQUESTS || code.starts_with('5'))
}

pub fn if_present<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.has_code(NOT_FOUND) => Ok(None),
        outcome => outcome.map(Some),
    }
}
