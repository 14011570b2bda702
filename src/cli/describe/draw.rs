//! Things inside things, as a tree or a Mermaid flowchart.

use console::style;
use indexmap::IndexSet;

pub struct Item {
    kind: &'static str,
    name: String,
    facts: Vec<String>,
    egress: Option<String>,
    pub children: Vec<Item>,
}

impl Item {
    pub fn new(kind: &'static str, name: &str, facts: impl IntoIterator<Item = String>) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            facts: facts.into_iter().collect(),
            egress: None,
            children: Vec::new(),
        }
    }

    pub fn holding(self, children: Vec<Self>) -> Self {
        Self { children, ..self }
    }

    pub fn leaving_by(self, egress: &str) -> Self {
        let egress = Some(egress.to_owned());
        Self { egress, ..self }
    }

    pub fn tree(&self) -> String {
        let egress = self.egress.iter().map(|target| format!("egress {target}"));
        let facts = Vec::from_iter(self.facts.iter().cloned().chain(egress)).join(", ");
        let colon = if facts.is_empty() { "" } else { ": " };
        let (kind, name) = (style(self.kind).dim(), style(&self.name).bold());
        let mut text = format!("{kind} {name}{colon}{facts}\n");
        for (index, child) in self.children.iter().enumerate() {
            let (branch, trunk) = match index + 1 == self.children.len() {
                true => ("└─ ", "   "),
                false => ("├─ ", "│  "),
            };
            let margins = std::iter::once(branch).chain(std::iter::repeat(trunk));
            for (margin, line) in margins.zip(child.tree().lines()) {
                text.extend([margin, line, "\n"]);
            }
        }
        text
    }

    pub fn mermaid(&self) -> String {
        let mut chart = Chart::default();
        chart.add(self, 1);
        let gateways = chart.gateways.iter().enumerate();
        let gateways =
            gateways.map(|(index, name)| format!("  e{index}([\"{}\"])\n", escaped(name)));
        let (boxes, gateways) = (&chart.boxes, String::from_iter(gateways));
        format!("flowchart TB\n{boxes}{gateways}{}", chart.arrows)
    }
}

#[derive(Default)]
struct Chart<'a> {
    count: usize,
    boxes: String,
    gateways: IndexSet<&'a str>,
    arrows: String,
}

impl<'a> Chart<'a> {
    fn add(&mut self, item: &'a Item, depth: usize) {
        let (id, margin) = (format!("n{}", self.count), "  ".repeat(depth));
        self.count += 1;
        let title = escaped(&format!("{} {}", item.kind, item.name));
        let facts = escaped(&item.facts.join(", "));
        if item.children.is_empty() {
            self.boxes += &format!("{margin}{id}[\"{title}<br>{facts}\"]\n");
        } else {
            // A subgraph's title has room for one line, so its facts get a box of their own.
            self.boxes += &format!("{margin}subgraph {id}[\"{title}\"]\n");
            if !facts.is_empty() {
                self.boxes += &format!("{margin}  {id}f(\"{facts}\")\n");
            }
            for child in &item.children {
                self.add(child, depth + 1);
            }
            self.boxes += &format!("{margin}end\n");
        }
        if let Some(egress) = &item.egress {
            let (gateway, _) = self.gateways.insert_full(egress);
            self.arrows += &format!("  {id} -- egress --> e{gateway}\n");
        }
    }
}

/// With Mermaid's entity codes for whatever it could take as markup.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c.is_alphanumeric() || " ,./:-_()".contains(c) {
        true => c.to_string(),
        false => format!("#{};", u32::from(c)),
    };
    text.chars().map(escape).collect()
}
