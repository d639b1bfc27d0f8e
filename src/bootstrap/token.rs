//! Bootstrap tokens: one for each operation, created and deleted but never read.

use anyhow::{Context as _, Result};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta, PostParams};
use machineops_crds::keys;
use secrecy::{ExposeSecret, SecretString};

use crate::engine::key::{Purpose, SharedKey};
use crate::engine::{Context, api, conditions};

pub struct JoinToken {
    id: String,
    secret: SecretString,
}

impl JoinToken {
    pub fn derive(key: &SharedKey, operation_uid: &str) -> Self {
        const ALPHABET: &[u8; 36] = b"abcdefghijklmnopqrstuvwxyz0123456789";
        let spell = |purpose, length| -> String {
            let bytes = key.derive(purpose, operation_uid);
            bytes.iter().take(length).map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()])).collect()
        };
        Self { id: spell(Purpose::TokenId, 6), secret: spell(Purpose::TokenSecret, 16).into() }
    }

    pub fn bearer(&self) -> SecretString {
        format!("{}.{}", self.id, self.secret.expose_secret()).into()
    }

    fn secret_name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }
}

fn secrets(ctx: &Context) -> Api<Secret> {
    Api::namespaced(ctx.target.clone(), "kube-system")
}

/// Makes the operation's token valid, or valid for longer, and returns when it runs out.
pub async fn mint(ctx: &Context, operation_uid: &str) -> Result<Time> {
    let token = JoinToken::derive(ctx.key()?, operation_uid);
    let expiry = conditions::seconds(Timestamp::now() + ctx.options.timing.join_token_ttl);
    let data = [
        ("token-id", token.id.as_str()),
        ("token-secret", token.secret.expose_secret()),
        ("expiration", &expiry.0.to_string()),
        ("usage-bootstrap-authentication", "true"),
        ("auth-extra-groups", &ctx.options.join_token_group),
    ]
    .map(|(key, value)| (key.to_owned(), value.to_owned()));
    let secret = Secret {
        metadata: ObjectMeta {
            name: Some(token.secret_name()),
            labels: Some([(keys::OPERATION_UID.to_owned(), operation_uid.to_owned())].into()),
            ..ObjectMeta::default()
        },
        type_: Some("bootstrap.kubernetes.io/token".to_owned()),
        string_data: Some(data.into()),
        ..Secret::default()
    };
    let created = match secrets(ctx).create(&PostParams::default(), &secret).await {
        // The right to update Secrets there would be the right to read them. The kubelet retries across the gap.
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            revoke(ctx, operation_uid).await?;
            secrets(ctx).create(&PostParams::default(), &secret).await
        }
        other => other,
    };
    created.context("cannot create the join token in kube-system")?;
    Ok(expiry)
}

pub async fn revoke(ctx: &Context, operation_uid: &str) -> Result<()> {
    let name = JoinToken::derive(ctx.key()?, operation_uid).secret_name();
    api::ignore_absent(secrets(ctx).delete(&name, &DeleteParams::default()).await)
        .with_context(|| format!("cannot delete the join token kube-system/{name}"))
}

/// The name of the operation's token, if that exists. A rehearsed delete tells that without the right to read it.
pub async fn left_of(ctx: &Context, operation_uid: &str) -> Result<Option<String>> {
    let name = JoinToken::derive(ctx.key()?, operation_uid).secret_name();
    match secrets(ctx).delete(&name, &DeleteParams::default().dry_run()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        result => Ok(result.map(|_| Some(name))?),
    }
}
