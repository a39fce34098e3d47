//! Short ways to build and to search XML trees.

use pvepipe_record::{Code, Failure};
use xmltree::{EmitterConfig, XMLNode};

pub use xmltree::Element;

pub fn tag(name: &str, attributes: &[(&str, &str)]) -> Element {
    let attributes = attributes.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    Element { attributes, ..Element::new(name) }
}

pub fn text(name: &str, content: impl ToString) -> Element {
    Element { children: vec![XMLNode::Text(content.to_string())], ..Element::new(name) }
}

pub fn parse(document: &str) -> Result<Element, Failure> {
    Element::parse(document.as_bytes())
        .map_err(|error| Failure::new(Code::LibvirtFailed, format!("virsh printed XML that cannot be read: {error}")))
}

pub trait Tree: Sized {
    fn with(self, children: impl IntoIterator<Item = Element>) -> Self;
    fn with_attribute(self, key: &str, value: Option<impl ToString>) -> Self;
    fn to_xml(&self) -> String;
    /// The elements at a path such as `devices/disk`.
    fn all(&self, path: &str) -> Vec<&Element>;
    /// The first value at a path such as `source/@file`, or the text at one such as `target/path`.
    fn get(&self, path: &str) -> Option<String>;
}

impl Tree for Element {
    fn with(mut self, children: impl IntoIterator<Item = Element>) -> Self {
        self.children.extend(children.into_iter().map(XMLNode::Element));
        self
    }

    fn with_attribute(mut self, key: &str, value: Option<impl ToString>) -> Self {
        self.attributes.extend(value.map(|value| (key.into(), value.to_string())));
        self
    }

    fn to_xml(&self) -> String {
        let mut bytes = Vec::new();
        let config = EmitterConfig::new().write_document_declaration(false).pad_self_closing(false);
        self.write_with_config(&mut bytes, config).expect("a tree with fixed names can be written to memory");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn all(&self, path: &str) -> Vec<&Element> {
        path.split_terminator('/').fold(vec![self], |parents, name| {
            let children = parents.into_iter().flat_map(|parent| &parent.children).filter_map(XMLNode::as_element);
            children.filter(|child| child.name == name).collect()
        })
    }

    fn get(&self, path: &str) -> Option<String> {
        match path.split_once('@') {
            Some((path, key)) => self.all(path).iter().find_map(|element| element.attributes.get(key).cloned()),
            None => self.all(path).first()?.get_text().map(Into::into),
        }
    }
}
