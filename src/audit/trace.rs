//! The ids by which a host finds an event in its own traces, and in its model provider's records.

use std::sync::Arc;

/// A longer id is logged as its length. To cut it could leave a piece of a secret that redaction would miss.
const MAX_ID_BYTES: usize = 512;

/// What the events of one step carry. They share it, so that recording one copies no text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trace {
    pub(super) id: Option<String>,
    pub(super) provider_call_id: Option<String>,
}

impl Trace {
    /// `base`, with the ids that are given in place of its own. An empty id takes one away.
    pub fn with(base: Option<&Arc<Self>>, id: Option<&str>, provider_call_id: Option<&str>) -> Arc<Self> {
        let base = base.map(|base| Self::clone(base)).unwrap_or_default();
        Arc::new(Self {
            id: id.map_or(base.id, bounded),
            provider_call_id: provider_call_id.map_or(base.provider_call_id, bounded),
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.id.iter().chain(&self.provider_call_id).map(String::len).sum()
    }
}

fn bounded(id: &str) -> Option<String> {
    match id.len() {
        0 => None,
        1..=MAX_ID_BYTES => Some(id.to_owned()),
        bytes => Some(format!("({bytes} bytes)")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_ids_count_toward_the_size_of_the_buffer() {
        assert_eq!(super::Trace::with(None, Some("abc"), Some("de")).bytes(), 5);
    }
}
