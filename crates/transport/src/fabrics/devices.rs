//! The host's adapters, read from `/sys` so that no library need be loaded to find none.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::mtl::Library;

const CLASSES: &str = "/sys/class";
/// The bit of a partition key that lets its port talk to all members, and not only to the full ones.
const FULL_MEMBER: u16 = 0x8000;

/// The start of a device's name, and the library that its makers drive it with.
const NATIVE: [(&str, Library); 6] = [
    ("hfi1", Library::Psm2),
    ("qib", Library::Psm),
    ("ipath", Library::Psm),
    ("efa", Library::Ofi),
    ("cxi", Library::Ofi),
    ("mlx5", Library::Ucx),
];

/// One port of an adapter.
#[derive(Clone, Debug)]
pub struct Port {
    pub device: String,
    pub number: u8,
    pub is_active: bool,
    /// As the kernel words them: `ACTIVE`, `InfiniBand`, `100 Gb/sec (4X EDR)`.
    pub state: String,
    pub link_layer: String,
    pub rate: String,
    /// The prefix of an InfiniBand subnet.
    pub subnet: String,
    /// The MTL that is faster on this adapter than verbs.
    pub native: Option<Library>,
    pub has_verbs: bool,
    folder: PathBuf,
    /// That of the device on its bus, which one made of software lacks.
    hardware: PathBuf,
}

/// Every port, by device and number.
pub fn survey() -> Vec<Port> {
    survey_in(Path::new(CLASSES))
}

pub(crate) fn survey_in(classes: &Path) -> Vec<Port> {
    let mut ports = Vec::new();
    for (device, folder) in entries(&classes.join("infiniband")) {
        for (number, port) in entries(&folder.join("ports")) {
            ports.extend(
                number.parse().ok().map(|number| Port::read(&device, &folder, number, port)),
            );
        }
    }
    // Slingshot adapters have no verbs and a single port.
    for (device, folder) in entries(&classes.join("cxi")) {
        let port = Port::read(&device, &folder, 1, folder.clone());
        ports.push(Port { is_active: true, has_verbs: false, ..port });
    }
    ports
}

impl Port {
    fn read(device: &str, device_folder: &Path, number: u8, folder: PathBuf) -> Self {
        // Distributions rename devices after their slot, so the driver's name counts too.
        let driver = fs::read_link(device_folder.join("device/driver")).unwrap_or_default();
        let driver = driver.file_name().unwrap_or_default().to_string_lossy();
        let names = [device, driver.trim_start_matches("ib_")];
        let native =
            NATIVE.iter().find(|(start, _)| names.iter().any(|name| name.starts_with(start)));
        let state = line(&folder.join("state")).rsplit(' ').next().unwrap_or_default().to_owned();
        Self {
            device: device.into(),
            number,
            is_active: state == "ACTIVE",
            state,
            link_layer: line(&folder.join("link_layer")),
            rate: line(&folder.join("rate")),
            subnet: line(&folder.join("gids/0"))
                .chars()
                .take("0000:0000:0000:0000".len())
                .collect(),
            native: native.map(|(_, library)| *library),
            has_verbs: true,
            folder,
            hardware: device_folder.join("device"),
        }
    }

    /// Whether an item of a list such as `mlx4_0:1,mlx4_1` means this port.
    pub fn is_called(&self, name: &str) -> bool {
        [&self.device, &self.to_string()].iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// The rate of its link. What a device made of software claims is left out.
    pub fn bits_per_second(&self) -> Option<f64> {
        let gigabits: f64 = self.rate.split(' ').next()?.parse().ok()?;
        self.hardware.join("driver").exists().then_some(gigabits * 1e9)
    }

    /// The processors that the adapter is attached to.
    pub(crate) fn processors(&self) -> impl Iterator<Item = usize> + use<> {
        let mask = line(&self.hardware.join("local_cpus"));
        let digits: Vec<_> = mask.chars().rev().filter_map(|digit| digit.to_digit(16)).collect();
        (0..4 * digits.len()).filter(move |at| digits[at / 4] >> (at % 4) & 1 == 1)
    }

    /// The index and number of the partition to use: the `wanted` one, or with 0 the first of which
    /// the port is a full member.
    pub(crate) fn partition(&self, wanted: u16) -> Result<(u16, u16), String> {
        let read = |index: u16| {
            let text = line(&self.folder.join(format!("pkeys/{index}")));
            Some((index, u16::from_str_radix(text.strip_prefix("0x")?, 16).ok()?))
        };
        let (wanted, mut limited, mut others) = (wanted & !FULL_MEMBER, None, Vec::new());
        for (index, key) in (0..u16::MAX).map_while(read) {
            match key & !FULL_MEMBER {
                0 => {}
                number if wanted != 0 && number != wanted => others.push(format!("{key:#x}")),
                number if key & FULL_MEMBER != 0 => return Ok((index, number)),
                number => limited = limited.or(Some((index, number))),
            }
        }
        // iWARP has no table.
        limited.or((wanted == 0).then_some((0, !FULL_MEMBER))).ok_or_else(|| {
            format!(
                "it is not in the partition {wanted:#x} (btl_openib_pkey), only in {}",
                others.join(", ")
            )
        })
    }

    /// Such as `RoCE v2`; empty for an unused entry of the address table.
    pub fn address_type(&self, index: u8) -> String {
        line(&self.folder.join(format!("gid_attrs/types/{index}")))
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.device, self.number)
    }
}

fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> =
        found.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path())).collect();
    found.sort();
    found
}

fn line(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default().trim().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port_with(files: &[(&str, &str)]) -> (tempfile::TempDir, Port) {
        let classes = tempfile::tempdir().unwrap();
        let device = classes.path().join("infiniband/mlx5_0");
        ["device", "ports/1/pkeys"]
            .iter()
            .for_each(|it| fs::create_dir_all(device.join(it)).unwrap());
        files.iter().for_each(|(name, text)| fs::write(device.join(name), text).unwrap());
        let port = survey_in(classes.path()).remove(0);
        (classes, port)
    }

    #[test]
    fn the_partition_is_the_wanted_one_or_the_first_with_full_membership() {
        let (_folder, port) = port_with(&[
            ("ports/1/pkeys/0", "0x7fff\n"),
            ("ports/1/pkeys/1", "0x0000\n"),
            ("ports/1/pkeys/2", "0x8012\n"),
        ]);
        assert_eq!([0, 0x12, 0x8012].map(|wanted| port.partition(wanted).unwrap()), [(2, 0x12); 3]);
        assert_eq!(port.partition(0x7fff), Ok((0, 0x7fff)));
        assert!(port.partition(5).unwrap_err().ends_with("only in 0x7fff, 0x8012"));
        assert_eq!(port_with(&[]).1.partition(0), Ok((0, 0x7fff)));
    }

    #[test]
    fn an_adapter_knows_its_processors() {
        let (_folder, port) = port_with(&[("device/local_cpus", "21,00000006\n")]);
        assert_eq!(port.processors().collect::<Vec<_>>(), [1, 2, 32, 37]);
    }

    #[test]
    fn a_renamed_adapter_is_known_by_its_driver() {
        let classes = tempfile::tempdir().unwrap();
        let devices = [("ibp3s0", "ib_qib", "4: ACTIVE\n"), ("mlx4_0", "mlx4_core", "2: INIT\n")];
        for (name, driver, state) in devices {
            let device = classes.path().join("infiniband").join(name);
            ["device", "ports/2"]
                .iter()
                .for_each(|folder| fs::create_dir_all(device.join(folder)).unwrap());
            std::os::unix::fs::symlink(
                Path::new("../drivers").join(driver),
                device.join("device/driver"),
            )
            .unwrap();
            fs::write(device.join("ports/2/state"), state).unwrap();
        }
        let ports = survey_in(classes.path());
        let found: Vec<_> =
            ports.iter().map(|port| (port.to_string(), port.is_active, port.native)).collect();
        assert_eq!(
            found,
            [("ibp3s0:2".into(), true, Some(Library::Psm)), ("mlx4_0:2".into(), false, None)]
        );
        assert!(
            ports[1].is_called("MLX4_0")
                && ports[1].is_called("mlx4_0:2")
                && !ports[1].is_called("mlx4_0:1")
        );
    }
}
