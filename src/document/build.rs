//! Turns a parser's events into a tree, and holds every source to the same rules and limits.

use std::fmt::Display;
use std::sync::Arc;

use foldhash::HashMap;

use super::error::{LoadError, quoted};
use super::mapping::OpenMapping;
use super::tree::{Kind, Position, Step, Tree, Value};
use super::{Document, Format};

/// Aliases may add one node for each this many bytes of the size limit.
const BYTES_PER_ALIASED_NODE: usize = 16;

/// What a subtree would amount to with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn add(&mut self, other: Self) {
        self.nodes = self.nodes.saturating_add(other.nodes);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.depth = self.depth.max(other.depth);
    }
}

/// A mapping or list whose end has not been seen yet.
struct Open {
    position: Option<Position>,
    anchor: Option<usize>,
    size: Size,
    children: Children,
}

enum Children {
    List(Vec<Value>),
    Mapping(OpenMapping),
}

pub(super) struct Builder {
    format: Format,
    keeps_positions: bool,
    tree: Tree,
    open: Vec<Open>,
    anchors: HashMap<usize, (Value, Size)>,
    aliased: Size,
    root: Option<Value>,
}

impl Builder {
    pub fn new(format: Format) -> Self {
        let (tree, open, anchors, aliased) = Default::default();
        Self { format, keeps_positions: true, tree, open, anchors, aliased, root: None }
    }

    /// For text that the user never saw, in which a line would mean nothing.
    pub fn without_positions(format: Format) -> Self {
        Self { keeps_positions: false, ..Self::new(format) }
    }

    fn kept(&self, position: Position) -> Option<Position> {
        self.keeps_positions.then_some(position)
    }

    /// An error at the value that is being read.
    pub fn error(&self, position: Position, message: impl Display) -> LoadError {
        LoadError::new(self.kept(position), &self.path(), message)
    }

    fn path(&self) -> String {
        let mut path = String::new();
        let steps = self.open.iter().filter_map(|open| match &open.children {
            Children::List(items) => Some(Step::Index(items.len())),
            Children::Mapping(mapping) => mapping.key.map(|key| Step::Key(self.tree.text(key))),
        });
        steps.for_each(|step| step.append_to(&mut path));
        path
    }

    pub fn is_in_list(&self) -> bool {
        self.open.last().is_some_and(|open| matches!(open.children, Children::List(_)))
    }

    pub fn open_list(&mut self, position: Position, anchor: Option<usize>) -> Result<(), LoadError> {
        self.begin(position, anchor, Children::List(Vec::new()))
    }

    pub fn open_mapping(&mut self, position: Position, anchor: Option<usize>) -> Result<(), LoadError> {
        self.begin(position, anchor, Children::Mapping(OpenMapping::default()))
    }

    fn begin(
        &mut self,
        position: Position,
        anchor: Option<usize>,
        children: Children,
    ) -> Result<(), LoadError> {
        if self.open.len() >= self.format.max_depth {
            return Err(self.error(position, self.format.too_deep()));
        }
        let size = Size { nodes: 1, ..Size::default() };
        self.open.push(Open { position: self.kept(position), anchor, size, children });
        Ok(())
    }

    /// Ends the innermost mapping or list.
    pub fn close(&mut self) -> Result<(), LoadError> {
        let Some(Open { position, anchor, size, children }) = self.open.pop() else {
            return Ok(());
        };
        let (kind, children) = match children {
            Children::List(items) => (Kind::List, items),
            Children::Mapping(mapping) => (Kind::Mapping, mapping.finish(&self.tree)),
        };
        // No text has more values than bytes, but a merge within a merge copies its members at each level.
        if self.tree.value_count().saturating_add(children.len()) > self.format.max_bytes {
            let message = "merge keys copy too many members; write the mapping without nested `<<`";
            return Err(LoadError::new(position, &self.path(), message));
        }
        let value = self.tree.add_parent(position, kind, &children);
        self.attach(value, Size { depth: size.depth.saturating_add(1), ..size }, anchor)
    }

    pub fn scalar(
        &mut self,
        position: Position,
        text: &str,
        plain: bool,
        anchor: Option<usize>,
    ) -> Result<(), LoadError> {
        if plain && text.is_empty() {
            return Err(self.nothing_written(position));
        }
        let kind = if plain { Kind::Plain } else { Kind::Quoted };
        let value = self.tree.add_scalar(self.kept(position), kind, text);
        self.attach(value, Size { nodes: 1, bytes: text.len(), depth: 0 }, anchor)
    }

    fn nothing_written(&self, position: Position) -> LoadError {
        let key = match self.open.last().map(|open| &open.children) {
            None => return self.empty(),
            Some(Children::List(_)) => {
                return self.error(position, "this list item has no value; give it one or remove it");
            }
            Some(Children::Mapping(OpenMapping { key: None, .. })) => {
                return self.error(position, "a key is missing here");
            }
            Some(Children::Mapping(OpenMapping { key: Some(key), .. })) => *key,
        };
        let text = self.tree.text(key);
        let remedy = if text.starts_with(|c: char| c.is_ascii_digit()) {
            "a comma ends a value between braces, so write numbers as 1500 or 1.5 and put text in quotes"
        } else if text.contains(':') {
            "put a space after the colon"
        } else {
            "give it one (`[]` is an empty list, `{}` an empty mapping) or remove the key"
        };
        LoadError::new(key.position, &self.path(), format!("{} has no value; {remedy}", quoted(text)))
    }

    fn empty(&self) -> LoadError {
        self.error(Position::START, "the document is empty")
    }

    pub fn alias(&mut self, position: Position, anchor: usize) -> Result<(), LoadError> {
        let Some((value, size)) = self.anchors.get(&anchor).copied() else {
            return Err(self.error(position, "this alias is inside its own anchor, so it would never end"));
        };
        self.aliased.add(size);
        let max_nodes = self.format.max_bytes / BYTES_PER_ALIASED_NODE;
        if self.aliased.nodes > max_nodes || self.aliased.bytes > self.format.max_bytes {
            let limit = format!("{max_nodes} values or {} MiB of text", self.format.max_bytes >> 20);
            return Err(self.error(position, format!("alias expansion is too large: the limit is {limit}")));
        }
        self.attach(value.at(self.kept(position)), size, None)
    }

    fn attach(&mut self, value: Value, mut size: Size, anchor: Option<usize>) -> Result<(), LoadError> {
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (value, size));
        }
        let (position, level) = (value.position, self.open.len());
        let Some(parent) = self.open.last_mut() else {
            self.root = Some(value);
            return Ok(());
        };
        if matches!(&parent.children, Children::Mapping(mapping) if mapping.merges(&self.tree)) {
            // Merged members join this mapping, and the levels that held them are gone.
            size.depth = size.depth.saturating_sub(if value.kind == Kind::List { 2 } else { 1 });
        }
        parent.size.add(size);
        let added = match &mut parent.children {
            _ if level.saturating_add(size.depth) > self.format.max_depth => Err(self.format.too_deep()),
            Children::Mapping(mapping) => mapping.add(&self.tree, value),
            Children::List(items) => {
                items.push(value);
                Ok(())
            }
        };
        added.map_err(|message| LoadError::new(position, &self.path(), message))
    }

    pub fn finish(self) -> Result<Document, LoadError> {
        let root = self.root.ok_or_else(|| self.empty())?;
        Ok(Document { tree: Arc::new(self.tree), root })
    }
}
