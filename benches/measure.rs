//! What every benchmark needs: sizes, quantiles and a process's memory and CPU time.

#[derive(Clone, Copy)]
pub enum Size {
    Full,
    Quick,
}

impl Size {
    pub fn pick<T>(self, full: T, quick: T) -> T {
        match self {
            Self::Full => full,
            Self::Quick => quick,
        }
    }
}

/// The sample that `share` of the samples lie at or below.
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

pub fn median(samples: &[f64]) -> f64 {
    quantile(samples, 0.5)
}

/// A line of Linux's `/proc/PID/status` in MB: `VmRSS` for now, `VmHWM` for the peak.
pub fn megabytes(pid: u32, line: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let found = status.lines().find(|it| it.starts_with(line)).unwrap();
    let kibibytes: f64 = found.split_whitespace().nth(1).unwrap().parse().unwrap();
    kibibytes * 1024.0 / 1e6
}

/// The CPU time so far of a process and its children, in user and in kernel mode.
pub fn cpu_seconds(pid: u32) -> f64 {
    const TICKS_A_SECOND: f64 = 100.0;
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let processes = processes.filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
    let stats = processes.filter_map(|it| std::fs::read_to_string(it.path().join("stat")).ok());
    let ticks = stats.filter_map(|stat| {
        let (own, fields) = (stat.split_once(' ')?.0, stat.rsplit_once(") ")?.1);
        let fields: Vec<_> = fields.split(' ').collect();
        let is_counted = [own, fields[1]].iter().any(|it| it.parse() == Ok(pid));
        is_counted.then(|| fields[11..13].iter().map(|it| it.parse::<f64>().unwrap()).sum::<f64>())
    });
    ticks.sum::<f64>() / TICKS_A_SECOND
}
