//! Whatever HotSpot's tables and code cache hold, a frame is named or passed over, in bounded time
//! and memory.
#![no_main]

use std::{
    collections::{BTreeMap, HashMap},
    sync::LazyLock,
};

use fuzz::image::{Damage, Image};
use tracer_decode::sample::hotspot::{Jvm, Tables};

/// `push rbp; sub rsp, 8; call …; add rsp, 8; pop rbp; ret`.
const CODE: &[u8] = b"\x55\x48\x83\xec\x08\xe8\0\0\0\0\x48\x83\xc4\x08\x5d\xc3";

#[derive(Default)]
struct Heap {
    image: Image,
    /// By `Type.field`: its type, whether it is static, and its offset or address.
    fields: BTreeMap<String, (String, bool, u64)>,
    variables: HashMap<String, u64>,
    frames: Vec<u64>,
}

impl Heap {
    /// Adds a structure with a word for each of its fields, which are written `field` or `field:type`.
    fn structure(&mut self, owner: &str, fields: &str, values: &[u64]) -> u64 {
        for (field, offset) in fields.split(' ').zip((0..).step_by(8)) {
            let (name, kind) = field.split_once(':').unwrap_or((field, "address"));
            let name = if name.contains('.') { name.into() } else { format!("{owner}.{name}") };
            self.fields.insert(name, (kind.into(), false, offset));
        }
        self.image.words(values)
    }

    fn global(&mut self, name: &str, value: u64) {
        self.fields.insert(name.into(), ("address".into(), true, self.image.words(&[value])));
    }

    fn method(&mut self, name: &str) -> u64 {
        let [class, name, signature] = ["a/B", name, "()V"].map(|text| {
            let symbol = self.structure("Symbol", "_length:u2 _body", &[text.len() as u64]);
            self.image.bytes(text.as_bytes());
            symbol
        });
        let class = self.structure("Klass", "_name", &[class]);
        let pool = self.structure("ConstantPool", "_pool_holder", &[class, name, signature]);
        let constant = self.structure(
            "ConstMethod",
            "_constants _name_index:u2 _signature_index:u2",
            &[pool, 0, 1],
        );
        self.structure("Method", "_constMethod", &[constant])
    }

    /// A compiled `outer` in which `inner` is inlined, and an interpreter after it.
    fn add_code_cache(&mut self) {
        let (outer, inner) = (self.method("outer"), self.method("inner"));
        let (name, metadata) = (self.image.bytes(b"nmethod"), self.image.words(&[outer, inner]));
        let scopes = self.image.bytes(&[0, 0, 1, 1, 2]);
        let descriptor = self.structure("PcDesc", "_pc_offset _scope_decode_offset", &[10, 3]);
        let block = self.image.words(&[0]);
        let fields = "_name _frame_size:int _frame_complete_offset:int _code_offset:int \
            nmethod._verified_entry_offset:int nmethod._metadata_offset nmethod._scopes_data_offset \
            nmethod._scopes_pcs_offset nmethod._dependencies_offset nmethod._method nmethod._compile_id";
        let values = [name, 3, 5, 88, 0, metadata, scopes, descriptor, descriptor + 16, outer, 1];
        self.structure("CodeBlob", fields, &values);
        let (code, interpreter) = (self.image.bytes(CODE), self.image.words(&[0]));

        let segments = self.image.bytes(&[0, 1, 1, 1, 2, 1, 1, 3]);
        self.structure("VirtualSpace", "_low_boundary _high_boundary", &[]);
        let fields = "_memory _memory_end _segmap _log2_segment_size:int";
        let heap = self.structure("CodeHeap", fields, &[block, interpreter + 8, segments, 4]);
        let heaps = self.image.words(&[heap]);
        let heaps =
            self.structure("GrowableArrayBase", "_len:int GrowableArray<int>._data", &[1, heaps]);
        self.global("CodeCache._heaps", heaps);
        let queue =
            self.structure("StubQueue", "_stub_buffer _buffer_limit:int", &[interpreter, 8]);
        self.global("AbstractInterpreter._code", queue);

        let sp = self.image.words(&[inner, 0, code + 10, 0, code + 10]);
        for pc in [code + 1, code + 10, code + 14, interpreter] {
            self.frames.push(self.image.words(&[pc, sp, sp + 24]));
        }
    }

    fn add_table(&mut self, table: &str, columns: &str, mut cells: Vec<u64>) {
        let width = columns.split(' ').count();
        cells.resize(cells.len() + width, 0);
        let offsets =
            columns.split(' ').map(|column| format!("Entry{column}Offset")).zip((0..).step_by(8));
        let whole =
            [("s".into(), self.image.words(&cells)), ("EntryArrayStride".into(), 8 * width as u64)];
        for (name, value) in offsets.chain(whole) {
            self.variables.insert(format!("{table}{name}"), self.image.words(&[value]));
        }
    }

    fn add_tables(&mut self) {
        let [version, name, value] = [&b"17.0.1"[..], b"On", &[1]].map(|it| self.image.bytes(it));
        self.global("Abstract_VM_Version._s_vm_release", version);
        let flags = self.structure("JVMFlag", "_name _addr", &[name, value]);
        self.global("JVMFlag.flags", flags);
        self.global("JVMFlag.numFlags", 2);

        let mut texts = HashMap::new();
        let mut text = |text: &str| {
            *texts.entry(text.to_owned()).or_insert_with(|| self.image.bytes(text.as_bytes()))
        };
        let fields = self.fields.iter().flat_map(|(name, (kind, is_static, place))| {
            let (owner, name) = name.split_once('.').unwrap();
            [text(owner), text(name), text(kind), u64::from(*is_static), *place, *place]
        });
        let fields = fields.collect();
        let sizes = [("HeapBlock", 8), ("PcDesc", 16), ("ConstantPool", 8), ("JVMFlag", 16)];
        let sizes = sizes.into_iter().flat_map(|(name, size)| [text(name), size]).collect();
        self.add_table("Struct", "TypeName FieldName TypeString IsStatic Offset Address", fields);
        self.add_table("Type", "TypeName Size", sizes);
    }

    /// The flags that are on, and the names in each frame.
    fn read(&self, damage: &Damage) -> Option<(usize, Vec<String>)> {
        let image = self.image.damaged(damage);
        let tables = Tables::new(self.variables.clone(), Box::new(image.clone()))?;
        let flags =
            tables.flags(&["On"]).map_or(0, |flags| flags.values().filter(|it| **it).count());
        let mut jvm = Jvm::new(&tables).ok()??;
        Some((flags, image.walk(&self.frames, |walk| _ = jvm.step(walk))))
    }
}

static HEAP: LazyLock<Heap> = LazyLock::new(|| {
    let mut heap = Heap::default();
    heap.add_code_cache();
    heap.add_tables();
    let (flags, names) = heap.read(&Damage::new()).unwrap();
    let [outer, inner, both] = ["a.B.outer", "a.B.inner", "a.B.inner a.B.outer"];
    assert_eq!(names, [outer, outer, both, both, outer, outer, inner, inner]);
    assert_eq!(flags, 1);
    heap
});

libfuzzer_sys::fuzz_target!(|damage: Damage| {
    HEAP.read(&damage);
});
