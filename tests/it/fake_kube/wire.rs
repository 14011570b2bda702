//! The fake API's transport. It is an HTTPS proxy on loopback, so the load balancer's name is never resolved.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rcgen::{CertificateParams, Issuer, KeyPair};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

pub struct Request {
    pub method: String,
    pub path: String,
    query: String,
    pub body: Value,
}

impl Request {
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = self
            .query
            .split('&')
            .filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(key, _)| *key == name)?;
        Some(
            percent_encoding::percent_decode_str(value)
                .decode_utf8_lossy()
                .into_owned(),
        )
    }
}

/// Serves under `name` by the first authority, and admits only clients whom one of them vouches for.
pub fn tls(name: &str, ca_certificate: &str, ca_key: &str) -> Arc<ServerConfig> {
    let issuer =
        Issuer::from_ca_cert_pem(ca_certificate, KeyPair::from_pem(ca_key).unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([name.to_owned()])
        .unwrap()
        .signed_by(&key, &issuer)
        .unwrap();
    let mut roots = RootCertStore::empty();
    for authority in CertificateDer::pem_slice_iter(ca_certificate.as_bytes()) {
        roots.add(authority.unwrap()).unwrap();
    }
    let provider = Arc::new(aws_lc_rs::default_provider());
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients.build().unwrap())
        .with_single_cert(
            vec![certificate.der().clone()],
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        );
    Arc::new(config.unwrap())
}

/// Without an answer, the client is left hanging.
pub fn serve(
    mut socket: TcpStream,
    tls: Arc<ServerConfig>,
    answer: impl Fn(Request) -> Option<(u16, Value)>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    read(&mut BufReader::new(&socket))?;
    socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let connection = ServerConnection::new(tls).map_err(io::Error::other)?;
    let mut stream = BufReader::new(StreamOwned::new(connection, socket));
    loop {
        if let Some((status, body)) = answer(read(&mut stream)?) {
            let body = body
                .as_str()
                .map_or_else(|| body.to_string(), str::to_owned);
            let reply = format!(
                "HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
            stream.get_mut().write_all(reply.as_bytes())?;
            stream.get_mut().flush()?;
        }
    }
}

fn read(stream: &mut BufReader<impl Read>) -> io::Result<Request> {
    let lines = stream
        .by_ref()
        .lines()
        .take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = lines.collect::<io::Result<Vec<String>>>()?;
    let start: Vec<&str> = head
        .first()
        .ok_or(io::ErrorKind::UnexpectedEof)?
        .split(' ')
        .collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body)?;
    let (path, query) = start[1].split_once('?').unwrap_or((start[1], ""));
    Ok(Request {
        method: start[0].to_owned(),
        path: path.to_owned(),
        query: query.to_owned(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}
