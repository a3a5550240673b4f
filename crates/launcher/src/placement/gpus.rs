//! Assigns a host's GPUs to its ranks.

use ferry_hardware::Gpu;

use crate::Result;

pub const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";
/// Has CUDA number the GPUs as the kernel lists them.
pub const PCI_ORDER: (&str, &str) = ("CUDA_DEVICE_ORDER", "PCI_BUS_ID");

/// The GPUs that some ranks may use.
pub struct Pool {
    /// What CUDA calls each, and the processors that are nearest to it.
    gpus: Vec<(String, Vec<usize>)>,
    /// The names hold only under [`PCI_ORDER`].
    pub needs_pci_order: bool,
}

impl Pool {
    /// Those that [`VISIBLE_GPUS`] names if it is set, and else all that are `present`.
    pub fn new(present: &[Gpu], visible: Option<&str>, has_pci_order: bool) -> Result<Self> {
        let Some(visible) = visible else {
            if present.is_empty() {
                return Err("this job may use no NVIDIA GPU there (see /proc/driver/nvidia/gpus \
                            and /dev/nvidia*)"
                    .into());
            }
            let needs_pci_order = present.iter().any(|gpu| gpu.uuid.is_none());
            let name = |(number, gpu): (usize, &Gpu)| {
                let uuid = gpu.uuid.clone().filter(|_| !needs_pci_order);
                (uuid.unwrap_or(number.to_string()), gpu.processors.clone())
            };
            return Ok(Self {
                gpus: present.iter().enumerate().map(name).collect(),
                needs_pci_order,
            });
        };
        // CUDA puts the fastest first, so its numbers say where a GPU is only if all are alike.
        let is_order_known = has_pci_order || present.iter().all(|it| it.model == present[0].model);
        let mut gpus = Vec::new();
        for name in visible.split(',').map(str::trim) {
            let gpu = match name.parse::<usize>() {
                Ok(number) if number < present.len() || present.is_empty() => {
                    present.get(number).filter(|_| is_order_known)
                }
                Err(_) if name.starts_with("GPU-") || name.starts_with("MIG-") => present
                    .iter()
                    .find(|it| it.uuid.as_ref().is_some_and(|it| it.starts_with(name))),
                // CUDA, too, ends the list at the first item that names none.
                _ => break,
            };
            if gpus.iter().all(|(known, _)| known != name) {
                gpus.push((name.into(), gpu.map(|gpu| gpu.processors.clone()).unwrap_or_default()));
            }
        }
        match gpus.is_empty() {
            true => Err(format!("{VISIBLE_GPUS}={visible} leaves no GPU")),
            false => Ok(Self { gpus, needs_pci_order: false }),
        }
    }

    pub fn count(&self) -> usize {
        self.gpus.len()
    }

    /// The value of [`VISIBLE_GPUS`] for each rank, given by its processors. An even load comes before nearness.
    pub fn deal(&self, ranks: &[&[usize]], each: usize) -> Vec<String> {
        let each = each.min(self.count());
        let even = ranks.len() * each / self.count();
        let (mut load, mut dealt) = (vec![0; self.count()], vec![Vec::new(); ranks.len()]);
        for (most, must_be_near) in
            [(even, true), (even, false), (even + 1, true), (usize::MAX, false)]
        {
            for (processors, own) in ranks.iter().zip(&mut dealt) {
                let is_near =
                    |gpu: usize| self.gpus[gpu].1.iter().any(|it| processors.contains(it));
                while own.len() < each {
                    let free =
                        (0..self.count()).filter(|gpu| load[*gpu] < most && !own.contains(gpu));
                    let fit = free.filter(|&gpu| !must_be_near || is_near(gpu));
                    let Some(gpu) = fit.min_by_key(|&gpu| load[gpu]) else { break };
                    load[gpu] += 1;
                    own.push(gpu);
                }
            }
        }
        let names =
            |own: &Vec<usize>| own.iter().map(|&gpu| &*self.gpus[gpu].0).collect::<Vec<_>>();
        dealt.iter().map(|own| names(own).join(",")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two near processor 1, and then two near processor 0.
    fn present() -> Vec<Gpu> {
        let gpu = |(name, near)| Gpu {
            uuid: Some(format!("GPU-{name}")),
            model: "X".into(),
            processors: vec![near],
        };
        [("a", 1), ("b", 1), ("c", 0), ("d", 0)].map(gpu).into()
    }

    fn deal(present: &[Gpu], visible: Option<&str>, ranks: &[usize], each: usize) -> String {
        let ranks: Vec<_> = ranks.chunks(1).collect();
        let pool = Pool::new(present, visible, false).unwrap();
        pool.deal(&ranks, each).join(" ").replace("GPU-", "")
    }

    #[test]
    fn each_rank_gets_the_nearest_that_keep_the_load_even() {
        let all = |ranks, each| deal(&present(), None, ranks, each);
        assert_eq!(all(&[0, 1], 1), "c a");
        assert_eq!(all(&[0, 1], 2), "c,d a,b");
        assert_eq!(all(&[0, 0, 0, 1], 1), "c d b a");
        assert_eq!(all(&[0, 0, 0, 0, 1], 1), "c d b c a");
        assert_eq!(all(&[0, 0, 0, 0, 1, 1, 1, 1], 1), "c d c d a b a b");
        assert_eq!(all(&[7; 6], 1), "a b c d a b");
        assert_eq!(all(&[0], 9), "c,d,a,b");
    }

    #[test]
    fn a_list_that_is_set_keeps_its_meaning() {
        let listed = |visible| deal(&present(), Some(visible), &[0, 1], 1);
        assert_eq!(listed("1, 2"), "2 1");
        assert_eq!(listed("GPU-b,GPU-d"), "d b");
        assert_eq!(listed("0,0,-1,2"), "0 0");
        assert_eq!(listed("MIG-x,MIG-y"), "MIG-x MIG-y");
        let mut mixed = present();
        mixed[3].model = "Y".into();
        assert_eq!(deal(&mixed, Some("1,2"), &[0, 1], 1), "1 2");
        for none in ["", "-1", "4", "NoDevFiles"] {
            assert!(Pool::new(&present(), Some(none), false).is_err(), "{none}");
        }
    }

    #[test]
    fn without_all_uuids_they_are_numbered_in_pci_order() {
        let mut present = present();
        present[1].uuid = None;
        assert!(Pool::new(&present, None, false).unwrap().needs_pci_order);
        assert_eq!(deal(&present, None, &[0, 1], 1), "2 0");
    }
}
