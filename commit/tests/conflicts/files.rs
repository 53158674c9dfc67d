//! Stand-ins for layers and segments. A commit reads neither, so the stored files are empty and their
//! contents are kept here.

use std::collections::HashMap;

use fragmenta_coverage::{RowId, RowList};
use fragmenta_format::{BlockWriter, FieldId, FileKind, FileRef, Folder, Fragment, Version};

use crate::model::Cells;

pub(crate) struct Files {
    folder: Folder,
    contents: HashMap<String, Vec<Cells>>,
    last_unique: u64,
}

impl Files {
    pub(crate) fn new(folder: Folder) -> Self {
        Self { folder, contents: HashMap::new(), last_unique: 0 }
    }

    /// Returns a number that was never returned before.
    pub(crate) fn unique(&mut self) -> u64 {
        self.last_unique += 1;
        self.last_unique
    }

    pub(crate) fn write(&mut self, kind: FileKind, read: Version, rows: Vec<Cells>) -> FileRef {
        let name = kind.name(read, self.unique().into());
        self.contents.insert(name.clone(), rows);
        BlockWriter::create(&self.folder, name).unwrap().finish(&[]).unwrap()
    }

    /// Returns a value from a file that holds `rows`.
    pub(crate) fn value(
        &self,
        file: &FileRef,
        rows: &RowList,
        id: RowId,
        field: FieldId,
    ) -> Option<u64> {
        let position = rows.set().iter().position(|row| row == id).unwrap();
        self.contents[&file.name][position].get(&field).copied()
    }

    /// Reads a cell as a scan would: from the topmost layer that has it.
    pub(crate) fn cell(&self, fragment: &Fragment, id: RowId, field: FieldId) -> Option<u64> {
        let layer = fragment.layers.iter().rfind(|layer| {
            layer.data.fields.contains(&field)
                && layer.rows.set().contains(id)
                && !layer.masked.contains(id)
        })?;
        self.value(&layer.data.file, &layer.rows, id, field)
    }
}
