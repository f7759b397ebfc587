//! Reads a user's description of a node. The README has the format.

use std::fs::File;
use std::io::Read;
use std::ops::{Range, RangeInclusive};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::boards::GIB;
use super::gpu::Gpu;
use super::words::{self, choose};
use super::{Node, Outage};
use crate::Sensor;

const MOST_BYTES: u64 = 64 << 10;
/// The kernel has this many render minors from 128.
const MOST_GPUS: u64 = 64;

type Value<'a> = Spanned<DeValue<'a>>;

pub(super) fn read(path: &Path) -> Result<Node> {
    let read = || {
        let file = File::open(path)?;
        let is_small = file.metadata()?.len() <= MOST_BYTES;
        ensure!(is_small, "it is larger than {} KiB", MOST_BYTES >> 10);
        let mut text = String::new();
        file.take(MOST_BYTES).read_to_string(&mut text)?;
        parse(&text)
    };
    read().with_context(|| format!("in the node file {}", path.display()))
}

fn parse(text: &str) -> Result<Node> {
    let source = Source(text);
    let top = DeTable::parse(text)?;
    let [gpus, driver] = source.fields(top.get_ref(), ["gpu", "driver"])?;
    let mut node = Node::default();
    if let Some(driver) = driver {
        let states = [
            ("present", None),
            ("absent", Some("absent")),
            ("denied", Some("denied")),
        ];
        node.driver = source.choice("state of the driver", driver, states)?;
    }
    let groups = match gpus {
        Some(gpus) => match gpus.get_ref().as_array() {
            Some(groups) => groups.iter().collect(),
            None => vec![gpus],
        },
        None => Vec::new(),
    };
    ensure!(!groups.is_empty(), "it needs a [[gpu]] with a `board`");
    for group in groups {
        source.add_group(group, &mut node)?;
    }
    Ok(node)
}

/// The text of the file, which gives each error its line.
#[derive(Clone, Copy)]
struct Source<'a>(&'a str);

impl Source<'_> {
    fn at<T>(self, span: Range<usize>, check: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = self.0.bytes().take(span.start);
        let line = || before.filter(|&byte| byte == b'\n').count() + 1;
        check().with_context(|| format!("line {}", line()))
    }

    fn table<'v, 'a>(self, name: &str, value: &'v Value<'a>) -> Result<&'v DeTable<'a>> {
        self.at(value.span(), || {
            (value.get_ref().as_table()).with_context(|| format!("write this as a table, {name}"))
        })
    }

    /// The value of each of `names`. Any other key is a mistake.
    fn fields<'v, 'a, const N: usize>(
        self,
        table: &'v DeTable<'a>,
        names: [&'static str; N],
    ) -> Result<[Option<&'v Value<'a>>; N]> {
        let mut values = [None; N];
        for (key, value) in table {
            self.at(key.span(), || {
                let place = choose("key", key.get_ref(), names.into_iter().zip(0..))?;
                let earlier = values[place].replace(value);
                ensure!(
                    earlier.is_none(),
                    "`{}` is spelled in two ways",
                    names[place]
                );
                Ok(())
            })?;
        }
        Ok(values)
    }

    /// A value as it was typed, but for its quotes.
    fn word<'v>(&'v self, value: &'v Value) -> &'v str {
        let typed = || self.0.get(value.span()).unwrap_or_default();
        value.get_ref().as_str().unwrap_or_else(typed).trim()
    }

    fn choice<T>(
        self,
        kind: &str,
        value: &Value,
        choices: impl IntoIterator<Item = (&'static str, T)>,
    ) -> Result<T> {
        self.at(value.span(), || choose(kind, self.word(value), choices))
    }

    fn number(self, name: &str, value: &Value, range: RangeInclusive<u64>) -> Result<u64> {
        let word = self.word(value);
        let number = match value.get_ref().as_integer() {
            Some(integer) => u64::from_str_radix(integer.as_str(), integer.radix()),
            None => word.parse(),
        };
        let (least, most) = (range.start(), range.end());
        self.at(value.span(), || {
            (number.ok().filter(|number| range.contains(number))).with_context(|| {
                format!("`{name}` is a whole number from {least} to {most}, not {word:?}")
            })
        })
    }

    /// Adds the GPUs of one `[[gpu]]`.
    fn add_group(self, group: &Value, node: &mut Node) -> Result<()> {
        let names = [
            "board",
            "count",
            "memory_gib",
            "partitions",
            "hive",
            "pcie_atomics",
            "sensors",
        ];
        let [board, count, memory, partitions, hive, atomics, sensors] =
            self.fields(self.table("[[gpu]]", group)?, names)?;
        let board = self.at(group.span(), || {
            board.context("this [[gpu]] has no `board`")
        })?;
        let board = self.at(board.span(), || words::board(self.word(board)))?;
        let refuse =
            |value: &Value, why: &str| self.at(value.span(), || Err::<(), _>(anyhow!("{why}")));

        let mut gpu = Gpu::new(board, 0, 0);
        if let Some(memory) = memory {
            gpu.vram = self.number("memory_gib", memory, 1..=1024)? * GIB;
        }
        if let Some(partitions) = partitions {
            gpu.partitions = self.number("partitions", partitions, 1..=8)?;
            let modes = board.partition_modes.unwrap_or("SPX");
            if !(modes.contains(gpu.mode()) && board.geometry.xcc.is_multiple_of(gpu.partitions)) {
                let why = "an MI300A has 1, 3 or 6 partitions, an MI300X or MI350X 1, 2, 4 or 8, \
                    and any other board 1";
                refuse(partitions, why)?;
            }
        }
        if let Some(hive) = hive {
            gpu.hive = self.number("hive", hive, 1..=MOST_GPUS)?;
            if board.fru.is_none() {
                refuse(hive, "only an Instinct board has XGMI links")?;
            }
        }
        if let Some(atomics) = atomics {
            gpu.pcie_atomics = self.choice("value", atomics, [("true", true), ("false", false)])?;
            if board.xgmi_to_host && !gpu.pcie_atomics {
                refuse(
                    atomics,
                    "this board is joined to the host by XGMI, not PCIe",
                )?;
            }
        }
        let outages = match sensors {
            Some(sensors) => self.set_sensors(sensors, &mut gpu)?,
            None => Vec::new(),
        };

        let count = count.map_or(Ok(1), |count| self.number("count", count, 1..=MOST_GPUS))?;
        let total = node.gpus.len() as u64 + count * gpu.partitions;
        if total > MOST_GPUS {
            let why =
                format!("a node has at most {MOST_GPUS} GPUs and partitions; this makes {total}");
            refuse(group, &why)?;
        }
        for _ in 0..count {
            let first = node.gpus.len();
            (node.outages).extend(
                outages
                    .iter()
                    .map(|&(sensor, outage)| (first, sensor, outage)),
            );
            // Each GPU's bridge takes the bus number just below the GPU's.
            gpu.bus = 5 + 3 * first as u64;
            node.add(&gpu);
        }
        Ok(())
    }

    /// Sets the readings that are numbers, and returns the sensors that are absent or fail.
    fn set_sensors(self, table: &Value, gpu: &mut Gpu) -> Result<Vec<(Sensor, Outage)>> {
        let sensors = words::sensors();
        let values = self.fields(
            self.table("[gpu.sensors]", table)?,
            sensors.map(|(name, _)| name),
        )?;
        let mut outages = Vec::new();
        for ((name, sensor), value) in sensors.into_iter().zip(values) {
            let Some(value) = value else { continue };
            let is_number = self.word(value).starts_with(|c: char| !c.is_alphabetic());
            let most = self.at(value.span(), || match (sensor, gpu.reading(sensor)) {
                (Sensor::Metrics, _) if is_number => {
                    bail!("`metrics` is a table: it can only fail")
                }
                (Sensor::Metrics, _) | (_, Some(_)) => Ok(greatest(sensor, gpu)),
                (_, None) => bail!("this board has no sensor `{name}`"),
            })?;
            if is_number {
                gpu.readings
                    .insert(sensor, self.number(name, value, 0..=most)?);
            } else {
                let errnos = words::ERRNOS.map(|(name, errno)| (name, Outage::Fails(errno)));
                let choices = errnos.into_iter().chain([("absent", Outage::Absent)]);
                outages.push((sensor, self.choice("failure", value, choices)?));
            }
        }
        Ok(outages)
    }
}

/// Past these, a reading would not fit its field of the metrics table, or has the wrong unit.
fn greatest(sensor: Sensor, gpu: &Gpu) -> u64 {
    match sensor {
        Sensor::EdgeTemperature | Sensor::JunctionTemperature | Sensor::MemoryTemperature => 200,
        Sensor::Power if gpu.board.is_integrated() => 65,
        Sensor::Power | Sensor::Voltage => 2000,
        Sensor::FanRpm => 20_000,
        Sensor::Utilization | Sensor::MemoryUtilization => 100,
        Sensor::Metrics => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let board = |name: &str, rest: &str| format!("# A node\n[[gpu]]\nboard = {name}\n{rest}");
        let mi210 = |rest: &str| board("'mi210'", rest);
        let cases = [
            (String::new(), "it needs a [[gpu]]"),
            ("gpu = []".into(), "it needs a [[gpu]]"),
            (
                "\n[[gpus]]".into(),
                "line 2: there is no key \"gpus\"; choose from gpu,",
            ),
            (
                "gpu = 'mi210'".into(),
                "line 1: write this as a table, [[gpu]]",
            ),
            (
                "\n[[gpu]]\ncount = 2".into(),
                "line 2: this [[gpu]] has no `board`",
            ),
            (board("mi210", ""), "line 3"),
            (
                board("'mi100'", ""),
                "line 3: there is no board \"mi100\"; choose from mi210,",
            ),
            (
                mi210("count = 0"),
                "line 4: `count` is a whole number from 1 to 64, not \"0\"",
            ),
            (mi210("count = -1"), "line 4: `count` is a whole number"),
            (mi210("count = 99999999999999999999"), "line 4"),
            (
                mi210("count = 1\nCount = 2"),
                "`count` is spelled in two ways",
            ),
            (
                mi210("count = 64\n[[gpu]]\nboard = 'mi210'"),
                "line 5: a node has at most 64",
            ),
            (mi210("partitions = 2"), "line 4: an MI300A has"),
            (board("'mi300a'", "partitions = 2"), "line 4: an MI300A has"),
            (board("'mi300x'", "partitions = 5"), "line 4: an MI300A has"),
            (board("'rx7600s'", "hive = 1"), "line 4: only an Instinct"),
            (
                board("'mi250x'", "pcie_atomics = false"),
                "line 4: this board is joined",
            ),
            (
                mi210("[gpu.sensors]\nfan_rpm = 9"),
                "line 5: this board has no sensor",
            ),
            (
                mi210("sensors.edge_temperature = 95000"),
                "line 4: `edge_temperature` is a whole",
            ),
            (mi210("sensors.power = 1.5"), "from 0 to 2000, not \"1.5\""),
            (
                mi210("sensors.power = 'broken'"),
                "line 4: there is no failure \"broken\"",
            ),
            (mi210("sensors.metrics = 1"), "line 4: `metrics` is a table"),
        ];
        for (text, words) in cases {
            let message = format!("{:#}", parse(&text).err().expect(&text));
            assert!(message.contains(words), "{text}\n{message}");
        }
    }

    #[test]
    fn boards_are_named_as_people_name_them() {
        let devices = [
            ("Radeon RX 7900 XTX", 0x744c),
            ("AMD Radeon™ RX 9070 XT", 0x7550),
            ("9070xt", 0x7550),
            ("AMD Instinct(TM) MI300X OAM", 0x74a1),
            ("MI-350", 0x75a0),
            ("Strix Halo", 0x1586),
            ("Radeon 8060S Graphics", 0x1586),
            ("Radeon VII", 0x66af),
            ("GFX90A", 0x740f),
        ];
        for (name, device) in devices {
            let node = parse(&format!("[[gpu]]\nboard = '{name}'")).unwrap();
            assert_eq!(node.gpus[0].board.device, device, "{name}");
        }
        for other in ["Radeon RX 7900 XT", "Radeon", ""] {
            assert!(words::board(other).is_err(), "{other}");
        }
    }

    #[test]
    fn spelling_and_line_endings_do_not_matter() {
        let text = "\u{feff}[GPU]\r\n\r\nBoard = \" RX 7900 XTX \"\r\ncount = '2'\r\n\
            PCIe-Atomics = \"False\"\r\n[GPU.Sensors]\r\n\"Fan RPM\" = 1_200\r\npower = 'eio'\r\n";
        let node = parse(text).unwrap();
        let gpu = &node.gpus[1];
        assert_eq!((gpu.board.device, gpu.pcie_atomics), (0x744c, false));
        assert_eq!(gpu.reading(Sensor::FanRpm), Some(1200));
        assert!(matches!(
            node.outages[1],
            (1, Sensor::Power, Outage::Fails(libc::EIO))
        ));
    }
}
