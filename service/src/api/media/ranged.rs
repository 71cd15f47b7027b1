//! Downloads that can be read in parts and resumed, as BMCs and agents need.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};

const BLOCK: u64 = 512 << 10;

/// Fills a buffer from an offset, blocking.
pub(crate) type ReadAt = Arc<dyn Fn(&mut [u8], u64) -> io::Result<()> + Send + Sync>;

/// Bytes that stay the same for as long as their tag does.
pub(crate) struct Download {
    pub(crate) size: u64,
    pub(crate) etag: String,
    pub(crate) read_at: ReadAt,
}

impl Download {
    /// A file that is replaced rarely or never, so that its name and size can be its tag.
    pub(crate) fn of_program(path: &Path) -> Option<Self> {
        let file = std::fs::File::open(path).ok()?;
        let size = file.metadata().ok()?.len();
        let read_at = Arc::new(move |buffer: &mut [u8], offset| file.read_exact_at(buffer, offset));
        Some(Self { size, etag: format!("{}-{size}", path.file_name()?.display()), read_at })
    }

    pub(crate) fn respond(self, request: &HeaderMap) -> Response {
        let size = self.size;
        let etag = format!("\"{}\"", self.etag.trim_matches('"'));
        let text = |name| request.get(name).and_then(|value| value.to_str().ok());
        let asked = text(header::RANGE)
            .filter(|_| text(header::IF_RANGE).is_none_or(|known| known == etag));
        let common = [
            (header::ACCEPT_RANGES, "bytes"),
            (header::CONTENT_TYPE, "application/octet-stream"),
            (header::ETAG, etag.as_str()),
        ];
        match asked.map_or(Part::Whole, |asked| part(asked, size)) {
            Part::Whole => {
                (common, [(header::CONTENT_LENGTH, size)], self.body(0..size)).into_response()
            }
            Part::Outside => {
                let whole = [(header::CONTENT_RANGE, format!("bytes */{size}"))];
                (StatusCode::RANGE_NOT_SATISFIABLE, whole).into_response()
            }
            Part::Within(range) => {
                let place = [(
                    header::CONTENT_RANGE,
                    format!("bytes {}-{}/{size}", range.start, range.end - 1),
                )];
                let length = [(header::CONTENT_LENGTH, range.end - range.start)];
                (StatusCode::PARTIAL_CONTENT, common, place, length, self.body(range))
                    .into_response()
            }
        }
    }

    fn body(self, range: Range<u64>) -> Body {
        Body::from_stream(futures::stream::try_unfold(range, move |rest| {
            let read_at = Arc::clone(&self.read_at);
            async move {
                if rest.is_empty() {
                    return io::Result::Ok(None);
                }
                let (start, length) = (rest.start, BLOCK.min(rest.end - rest.start));
                let read = move || {
                    let mut block = vec![0; length as usize];
                    read_at(&mut block, start).map(|()| block)
                };
                Ok(Some((tokio::task::spawn_blocking(read).await??, start + length..rest.end)))
            }
        }))
    }
}

#[derive(Debug, PartialEq)]
enum Part {
    Whole,
    Within(Range<u64>),
    Outside,
}

/// Reads a `Range` header. RFC 9110 lets a server answer with the whole to one that is malformed or has several parts.
fn part(header: &str, size: u64) -> Part {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let range = match header.strip_prefix("bytes=").and_then(|range| range.split_once('-')) {
        Some(("", last)) => number(last).map(|length| size.saturating_sub(length)..size),
        Some((first, "")) => number(first).map(|first| first..size),
        Some((first, last)) => {
            let ordered = number(first).zip(number(last)).filter(|(first, last)| first <= last);
            ordered.map(|(first, last)| first..size.min(last.saturating_add(1)))
        }
        None => None,
    };
    range.map_or(
        Part::Whole,
        |range| if range.is_empty() { Part::Outside } else { Part::Within(range) },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_as_rfc_9110_says() {
        for (header, expected) in [
            ("bytes=0-0", Part::Within(0..1)),
            ("bytes=10-", Part::Within(10..100)),
            ("bytes=90-18446744073709551615", Part::Within(90..100)),
            ("bytes=-10", Part::Within(90..100)),
            ("bytes=-1000", Part::Within(0..100)),
            ("bytes=100-", Part::Outside),
            ("bytes=-0", Part::Outside),
            ("bytes=5-2", Part::Whole),
            ("bytes=0-1,5-6", Part::Whole),
            ("lines=1-2", Part::Whole),
        ] {
            assert_eq!(part(header, 100), expected, "{header}");
        }
    }
}
