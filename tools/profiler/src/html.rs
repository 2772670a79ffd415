//! Writes the profile as one self-contained page, whose script draws it from the JSON inside it.

use std::collections::BTreeMap;

use crate::collect::source_lines;
use crate::model::Profile;
use ptxrun_observe::short_name;

/// The number of source lines that are shown before and after each line that has code.
const CONTEXT: u32 = 3;

impl Profile {
    pub fn to_html(&self) -> String {
        let mut files = BTreeMap::new();
        let mut sources = BTreeMap::<_, BTreeMap<_, _>>::new();
        for line in self
            .kernels
            .iter()
            .flat_map(|kernel| kernel.lines.iter().filter(|line| line.file != kernel.module))
        {
            let file = files.entry(&line.file).or_insert_with(|| source_lines(&line.file));
            let near = line.line.saturating_sub(CONTEXT).max(1)..=line.line.saturating_add(CONTEXT);
            sources
                .entry(&line.file)
                .or_default()
                .extend(near.filter_map(|at| Some((at, file.get(at as usize - 1)?.clone()))));
        }
        let summaries = self.kernels.iter().map(|kernel| {
let other = self.counterpart(kernel).map(|it| short_name(&it.plain_name));
serde_json::json!({ "name": short_name(&kernel.plain_name), "other": other, "figures": self.figures(kernel) })
});
        // Without a `<`, no name or source text can end the element that holds the data.
        let data = serde_json::json!({ "kernels": self.kernels, "summaries": Vec::from_iter(summaries), "sources": sources })
            .to_string()
            .replace('<', "\\u003c");
        format!(
            include_str!("page/page.html"),
            style = include_str!("page/page.css"),
            script = include_str!("page/page.js"),
            data = data
        )
    }
}
