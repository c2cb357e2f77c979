use std::{collections::HashMap, sync::Arc, thread, time::Duration};

use tenure_client::{Client, Error, Observation, Overview, Repeat, Result, proto};
use tokio_util::task::TaskTracker;

use crate::{
    candidates::{Entry, Options, Task, listen, millis},
    checkpoints,
    output::{self, print, print_at},
};

pub struct Driver {
    client: Client,
    entries: HashMap<String, Arc<Entry>>,
    /// What must have printed its last line before the driver exits.
    unfinished: TaskTracker,
}

impl Driver {
    pub fn new(client: Client) -> Self {
        let driver = Self { client, entries: HashMap::new(), unfinished: TaskTracker::new() };
        if std::env::var_os("TENURE_SKIP_READY").is_some() {
            return driver;
        }
        driver.ask("-", |client, group| async move {
            match client.ready().await {
                Err(Error::Closed) => Ok(()),
                outcome => outcome.map(|()| print("ready", &group, &[])),
            }
        });
        driver
    }

    pub async fn finish(self) {
        self.client.close().await;
        self.unfinished.close();
        self.unfinished.wait().await;
    }

    pub fn execute(&mut self, line: &str) {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            ["join", group, ref options @ ..] => self.join(group, Options(options)),
            ["many", prefix, count] => numbered(prefix, count).for_each(|group| self.join(&group, Options(&[]))),
            ["select", group, ref options @ ..] => self.select(group, Options(options)),
            ["spread", set, shards, ref options @ ..] => self.spread(set, shards, Options(options)),
            ["leave", group] => self.leave(group, vec![self.entries[group].clone()]),
            ["leavemany", prefix, count] => {
                let entries = numbered(prefix, count).map(|group| self.entries.remove(&group).expect("a joined group"));
                let entries = entries.collect();
                self.leave(prefix, entries);
            }
            ["poll", group] => self.poll(group),
            ["await", group, timeout] => {
                let (entry, timeout) = (self.entries[group].clone(), millis(timeout));
                self.ask(group, move |_, group| async move {
                    entry.latch().wait_timeout(timeout).await.map(|token| print("awaited", &group, &[&token.is_some()]))
                });
            }
            ["publish", group, value] => drop(output::check(group, self.entries[group].latch().publish(value))),
            ["save", group, value] => {
                let (term, value) = (self.entries[group].term(), value.to_owned());
                tokio::spawn(async move { checkpoints::save(&term, &value).await });
            }
            ["checkpoint", group] => self.ask(group, checkpoints::look_up),
            ["observe", group] => self.ask(group, observe),
            ["observemany", prefix, count] => numbered(prefix, count).for_each(|group| self.ask(&group, observe)),
            ["overview", prefix] => self.ask(prefix, overview),
            ["participants", group] => self.ask(group, |client, group| async move {
                let ids: Vec<_> = client.participants(&group).await?.into_iter().map(|each| each.id).collect();
                print("participants", &group, &[&ids.join(",")]);
                Ok(())
            }),
            ["groups", prefix] => self.ask(prefix, |client, prefix| async move {
                client.groups(&prefix).await.map(|groups| print("groups", &prefix, &[&groups.len()]))
            }),
            ["check", group, token] => {
                let token = token.parse().expect("a token");
                self.ask(group, move |client, group| async move {
                    client.check_token(&group, token).await.map(|current| print("checked", &group, &[&current]))
                });
            }
            ["work", group, ref options @ ..] => {
                let (entry, group) = (self.entries[group].clone(), group.to_owned());
                let task = Task::new(Options(options));
                self.unfinished.spawn(async move {
                    if entry
                        .latch()
                        .run_if_leader(async |term| task.work(term, "working", "worked").await)
                        .await
                        .is_none()
                    {
                        print("skipped", &group, &[]);
                    }
                });
            }
            ["lead", group, ref options @ ..] => {
                let (task, candidate) = (Task::new(Options(options)), Options(options).candidate(group));
                let (client, group, wait) = (self.client.clone(), group.to_owned(), Options(options).millis("wait="));
                self.unfinished.spawn(async move {
                    let term = match wait {
                        Some(wait) => client.try_lead(candidate, wait).await,
                        None => client.lead(candidate).await.map(Some),
                    };
                    match output::check(&group, term) {
                        Some(Some(term)) => {
                            task.work(term.clone(), "elected", "lost").await;
                            term.release().await;
                        }
                        Some(None) => print("busy", &group, &[]),
                        None => {}
                    }
                });
            }
            [verb @ ("transfer" | "force"), group, ref to @ ..] => {
                let force = verb == "force";
                let to = to.first().map(ToString::to_string);
                self.ask(group, move |client, group| async move {
                    let leader = match force {
                        true => force_transfer(&client, &group, to).await,
                        false => client.transfer(&group, to.as_deref(), None).await,
                    };
                    leader.map(|leader| print("transferred", &group, &[&leader.id]))
                });
            }
            ["evict", group, id] => {
                let id = id.to_owned();
                self.ask(group, |client, group| async move {
                    client.evict(&group, &id, None).await.map(|()| print("evicted", &group, &[]))
                });
            }
            ["close"] => {
                let client = self.client.clone();
                self.unfinished.spawn(async move {
                    client.close().await;
                    client.close().await;
                    print("closed", "-", &[]);
                });
            }
            _ => panic!("unknown command {line:?}"),
        }
    }

    /// Runs a command in the background, and prints its error if it fails.
    fn ask<F>(&self, group: &str, command: impl FnOnce(Client, String) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (outcome, group) = (command(self.client.clone(), group.to_owned()), group.to_owned());
        tokio::spawn(async move { output::check(&group, outcome.await) });
    }

    fn join(&mut self, group: &str, options: Options) {
        let latch = self.client.latch(options.candidate(group));
        self.unfinished.spawn(listen(group.to_owned(), latch.events(), options));
        self.entries.insert(group.to_owned(), Arc::new(Entry::Latch(latch)));
    }

    fn select(&mut self, group: &str, options: Options) {
        let repeat = if options.has("requeue") { Repeat::Requeue } else { Repeat::Once };
        let task = Task::new(options);
        let each_term = task.clone();
        let selector = self.client.selector(options.candidate(group), repeat, move |term| each_term.clone().run(term));
        self.supervise(group, Entry::Selector(selector, task));
    }

    fn spread(&mut self, set: &str, shards: &str, options: Options) {
        let (shards, task) = (shards.parse().expect("a number of shards"), Task::new(options));
        if let Some(spread) = output::check(set, self.client.spread(set, shards, move |_, term| task.clone().run(term)))
        {
            self.supervise(set, Entry::Spread(spread));
        }
    }

    fn supervise(&mut self, group: &str, entry: Entry) {
        let entry = Arc::new(entry);
        self.entries.insert(group.to_owned(), entry.clone());
        self.ask(group, |_, _| async move { entry.finished().await });
    }

    fn leave(&mut self, label: &str, entries: Vec<Arc<Entry>>) {
        let before = output::now();
        entries.iter().for_each(|entry| drop(entry.close()));
        print_at(before, "left", label, &[]);
        let label = label.to_owned();
        self.unfinished.spawn(async move {
            futures::future::join_all(entries.iter().map(|entry| entry.close())).await;
            print("closed", &label, &[]);
        });
    }

    fn poll(&self, group: &str) {
        let (entry, group) = (self.entries[group].clone(), group.to_owned());
        thread::spawn(move || {
            loop {
                let before = output::now();
                if let Some(token) = entry.token() {
                    print_at(before, "acts", &group, &[&token]);
                }
                thread::sleep(Duration::from_millis(1));
            }
        });
    }
}

fn numbered(prefix: &str, count: &str) -> impl Iterator<Item = String> {
    (0..count.parse::<u32>().expect("a count")).map(move |index| format!("{prefix}{index}"))
}

async fn force_transfer(client: &Client, group: &str, to: Option<String>) -> Result<proto::Participant> {
    let request =
        proto::TransferRequest { group: group.into(), to: to.unwrap_or_default(), timeout: None, force: true };
    let done = client.call(Duration::from_secs(30), request, |mut stub, it| async move { stub.transfer(it).await });
    Ok(done.await?.leader.unwrap_or_default())
}

async fn observe(client: Client, group: String) -> Result<()> {
    let mut observer = client.observe(&group);
    while let Some(observation) = observer.recv().await {
        print_observation(&group, observation?);
    }
    Ok(())
}

async fn overview(client: Client, prefix: String) -> Result<()> {
    let mut observer = client.observe_prefix(&prefix);
    while let Some(overview) = observer.recv().await {
        match overview? {
            Overview::Complete(groups) => {
                let count = groups.len();
                groups.into_iter().for_each(|(group, observation)| print_observation(&group, observation));
                print("overview", &prefix, &[&"complete", &count]);
            }
            Overview::Changed(groups) => groups.into_iter().for_each(|(group, it)| print_observation(&group, it)),
            Overview::Unknown => print("overview", &prefix, &[&"unknown"]),
        }
    }
    Ok(())
}

fn print_observation(group: &str, observation: Observation) {
    match observation {
        Observation::Led(leader) => print("observed", group, &[&"led", &leader.id, &leader.token, &leader.value]),
        Observation::Vacant => print("observed", group, &[&"vacant"]),
        Observation::Unknown => print("observed", group, &[&"unknown"]),
    }
}
