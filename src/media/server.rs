//! Serves boot images to BMCs, with HEAD and Range.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::{StreamExt, stream};
use kube::ResourceExt;
use machineops_crds::MachineOperation;
use tokio::sync::Semaphore;

use super::boot_image::BaseImage;
use crate::engine::Context;
use crate::engine::cache::By;
use crate::engine::key::Purpose;

const PUBLIC_CHARS: usize = 8;
/// A connection holds two of these at most, however slowly its BMC reads.
pub const CHUNK_BYTES: u64 = 32 * 1024;
/// Each read of the file takes a thread.
static READS: Semaphore = Semaphore::const_new(4);

/// The start of a file name, which finds the operation without a key.
pub fn public_part(operation_uid: &str) -> &str {
    operation_uid.get(..PUBLIC_CHARS).unwrap_or(operation_uid)
}

pub fn routes() -> Router<Arc<Context>> {
    Router::new().route("/{file}", get(boot_image))
}

async fn boot_image(State(ctx): State<Arc<Context>>, Path(file): Path<String>, headers: HeaderMap) -> Response {
    let (base, job, served) = match find(&ctx, &file).await {
        Ok(found) => found,
        Err(status) => return status.into_response(),
    };
    let size = base.size;
    let (status, range) = match headers.get(header::RANGE).map(|asked| parse_range(asked.to_str().ok()?, size)) {
        None => (StatusCode::OK, 0..size),
        Some(Some(range)) => (StatusCode::PARTIAL_CONTENT, range),
        Some(None) => {
            return (StatusCode::RANGE_NOT_SATISFIABLE, [(header::CONTENT_RANGE, format!("bytes */{size}"))])
                .into_response();
        }
    };
    let content_range = (status == StatusCode::PARTIAL_CONTENT)
        .then(|| [(header::CONTENT_RANGE, format!("bytes {}-{}/{size}", range.start, range.end - 1))]);
    let headers = [
        (header::CONTENT_LENGTH, (range.end - range.start).to_string()),
        (header::ACCEPT_RANGES, "bytes".to_owned()),
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CACHE_CONTROL, "no-store".to_owned()),
    ];
    (status, headers, content_range, body(base, job.into(), range, served)).into_response()
}

/// An address works while its operation is not finished.
async fn find(ctx: &Arc<Context>, file: &str) -> Result<(Arc<BaseImage>, Vec<u8>, Arc<AtomicU64>), StatusCode> {
    const UNKNOWN: StatusCode = StatusCode::NOT_FOUND;
    let (installer, key) = ctx.installer().ok().zip(ctx.key().ok()).ok_or(UNKNOWN)?;
    let (public, proof) = file.strip_suffix(".iso").and_then(|it| it.split_at_checked(PUBLIC_CHARS)).ok_or(UNKNOWN)?;
    let is_named = |operation: &MachineOperation| {
        let uid = operation.metadata.uid.as_deref().unwrap_or_default();
        public_part(uid) == public && !operation.is_finished() && key.accepts(Purpose::Media, uid, proof)
    };
    let mut operation = ctx.cache.operations.among(&[By::Media(public)], is_named).pop().ok_or(UNKNOWN)?;
    // A quick BMC asks before the cache has seen the operation start, and does not ask twice.
    if operation.target().is_none() {
        let live = ctx.api::<MachineOperation>().get_opt(&operation.name_any()).await;
        operation = live.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?.filter(is_named).ok_or(UNKNOWN)?.into();
    }
    let job = installer.job(key, &operation).and_then(|job| job.to_slot().ok()).ok_or(UNKNOWN)?;
    Ok((installer.base.clone(), job, installer.fetches.counter(ctx, &operation)))
}

fn parse_range(header: &str, size: u64) -> Option<Range<u64>> {
    match &http_range_header::parse_range_header(header).ok()?.validate(size).ok()?[..] {
        [range] if *range.start() < size => Some(*range.start()..size.min(range.end().saturating_add(1))),
        _ => None,
    }
}

fn body(base: Arc<BaseImage>, job: Arc<[u8]>, range: Range<u64>, served: Arc<AtomicU64>) -> Body {
    let end = range.end;
    Body::from_stream(stream::iter(range.step_by(CHUNK_BYTES as usize)).then(move |start| {
        let (base, job) = (base.clone(), job.clone());
        let end = end.min(start + CHUNK_BYTES);
        served.fetch_add(end - start, Ordering::Relaxed);
        async move {
            let _place = READS.acquire().await;
            tokio::task::spawn_blocking(move || base.read(start..end, &job)).await.map_err(io::Error::other)?
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_cut_to_the_image_or_refused() {
        let cases = [
            ("bytes=0-0", Some(0..1)),
            ("bytes=90-", Some(90..100)),
            ("bytes=-10", Some(90..100)),
            ("bytes=90-500", Some(90..100)),
            ("bytes=100-", None),
            ("bytes=5-1", None),
            ("bytes=0-1,5-6", None),
            ("lines=1-2", None),
        ];
        for (header, want) in cases {
            assert_eq!(parse_range(header, 100), want, "{header}");
        }
    }
}
