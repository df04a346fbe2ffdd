//! Walks a script's syntax tree, and lists all that it may do and in which directories.

use std::mem;
use std::rc::Rc;

use super::builtins::{self, Action};
use super::expand::Expander;
use super::limits::{Budget, ScriptError, deeper};
use super::syntax::{
    AndOr, Arm, Descriptor, Effect, Kind, List, Pipeline, RawWord, Redirection, RunsOn, Stage, Target,
    is_declaration, is_number,
};
use super::word::{Assignment, joined, quote};
use super::{Directories, Reason, Unknown, Word, parser};

/// All that a script may do, on any branch.
#[derive(Debug, Default)]
pub(crate) struct Script {
    pub commands: Vec<Command>,
    pub assignments: Vec<Assignment>,
    /// The variables that it expands, in heredocs and tests too.
    pub variables_read: Vec<String>,
    pub files: Vec<OpenedFile>,
    /// What may make the script do more than is listed here.
    pub doubts: Vec<Unknown>,
    /// Whether a POSIX shell such as dash would read it differently.
    pub(super) needs_bash: bool,
}

/// A simple command: a program or a builtin.
#[derive(Debug)]
pub(crate) struct Command {
    /// Never empty.
    pub words: Vec<Word>,
    pub directories: Directories,
    /// It is `eval` or `sh -c` with a literal script, and what that script does is listed too.
    pub is_read_through: bool,
    pub(super) streams: Streams,
}

/// A command's standard input and output, as far as they show what a shell may be given to run.
#[derive(Clone, Debug, Default)]
pub(super) struct Streams {
    pub input: Input,
    /// The file that the output goes to.
    pub output: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Input {
    Text(Rc<str>),
    File(Rc<str>),
    #[default]
    Unknown,
}

/// A file that the shell itself opens, for a redirection.
#[derive(Debug)]
pub(crate) struct OpenedFile {
    /// Never a glob.
    pub path: Word,
    pub access: Access,
    pub directories: Directories,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

pub(crate) fn read(script: &str) -> Result<Script, ScriptError> {
    read_nested(script, &Directories::Start, 0, &mut Budget::for_length(script.len()))
}

/// Reads a script that a command `depth` levels down hands to a shell.
pub(super) fn read_nested(
    script: &str,
    directories: &Directories,
    depth: usize,
    budget: &mut Budget,
) -> Result<Script, ScriptError> {
    let expander = Expander::new(script.len());
    let mut walker = Walker { script: Script::default(), expander, budget, depth, shell: Shell::default() };
    walker.text(script, directories)?;
    Ok(Script { needs_bash: walker.expander.needs_bash, ..walker.script })
}

impl Command {
    /// What it prints, if it only passes on text that the script holds.
    pub(super) fn printed(&self) -> Input {
        let Some((program, args)) = self.words.split_first() else { return Input::Unknown };
        match (program.literal(), args) {
            (Some("cat"), []) | (Some("tee"), _) => self.streams.input.clone(),
            (Some("echo"), _) => joined(args)
                .filter(|text| !text.starts_with('-') && !text.contains('\\'))
                .map_or(Input::Unknown, |text| Input::Text(text.into())),
            _ => Input::Unknown,
        }
    }
}

/// Where the shell may be after a command, by the command's status. `None` if it cannot end with that status.
#[derive(Clone, Default)]
struct Flow {
    success: Option<Directories>,
    failure: Option<Directories>,
}

impl Flow {
    fn at(directories: &Directories) -> Self {
        Self { success: Some(directories.clone()), failure: Some(directories.clone()) }
    }

    fn either(&self) -> Option<Directories> {
        union(self.success.as_ref(), self.failure.as_ref())
    }

    fn add(&mut self, other: &Self) {
        self.success = union(self.success.as_ref(), other.success.as_ref());
        self.failure = union(self.failure.as_ref(), other.failure.as_ref());
    }
}

fn union(one: Option<&Directories>, other: Option<&Directories>) -> Option<Directories> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.union(other)),
        _ => one.or(other).cloned(),
    }
}

/// What a subshell does not pass back.
#[derive(Default)]
struct Shell {
    has_moved: bool,
    /// Where an error, such as `$((1/0))`, may make bash drop the rest of the line and go on with the next.
    aborts: Option<Directories>,
    /// Whether the text being walked is that of an `eval`.
    in_eval: bool,
}

struct Walker<'b> {
    script: Script,
    expander: Expander,
    budget: &'b mut Budget,
    depth: usize,
    shell: Shell,
}

type Walked<T = Flow> = Result<T, ScriptError>;

// Control flow. Code that cannot be reached is listed all the same.
impl Walker<'_> {
    fn text(&mut self, text: &str, start: &Directories) -> Walked {
        self.budget.spend(text.len())?;
        let tree = parser::script(text, self.depth)?;
        self.expander.needs_bash |= tree.needs_bash;
        let mut flow = Flow::at(start);
        for and_or in &tree.list {
            flow = self.and_or(and_or, &flow.either().unwrap_or_else(|| start.clone()))?;
            if and_or.ends_line {
                flow.failure = union(flow.failure.as_ref(), self.shell.aborts.as_ref());
                self.shell.aborts.take_if(|_| !self.shell.in_eval);
            }
        }
        Ok(flow)
    }

    fn nested<T>(&mut self, walk: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<T> {
        let outer = self.depth;
        self.depth = deeper(outer)?;
        let walked = walk(self);
        self.depth = outer;
        walked
    }

    fn subshell(&mut self, walk: impl FnOnce(&mut Self) -> Walked) -> Walked<()> {
        let outer = mem::take(&mut self.shell);
        walk(self)?;
        self.shell = outer;
        Ok(())
    }

    fn list(&mut self, list: &List<'_>, start: &Directories) -> Walked {
        self.nested(|walker| {
            list.iter().try_fold(Flow::at(start), |flow, and_or| {
                walker.and_or(and_or, &flow.either().unwrap_or_else(|| start.clone()))
            })
        })
    }

    fn and_or(&mut self, and_or: &AndOr<'_>, start: &Directories) -> Walked {
        if and_or.in_background {
            self.subshell(|walker| walker.chain(and_or, start))?;
            return Ok(Flow::at(start));
        }
        self.chain(and_or, start)
    }

    fn chain(&mut self, and_or: &AndOr<'_>, start: &Directories) -> Walked {
        let mut flow = self.pipeline(&and_or.first, start)?;
        for (runs_on, pipeline) in &and_or.rest {
            let here = match runs_on {
                RunsOn::Success => flow.success.take(),
                RunsOn::Failure => flow.failure.take(),
            };
            flow.add(&self.pipeline(pipeline, here.as_ref().unwrap_or(start))?);
        }
        Ok(flow)
    }

    fn pipeline(&mut self, pipeline: &Pipeline<'_>, start: &Directories) -> Walked {
        if let [only] = pipeline.stages.as_slice() {
            let flow = self.stage(only, start, Input::Unknown)?;
            return Ok(if pipeline.is_negated {
                Flow { success: flow.failure, failure: flow.success }
            } else {
                flow
            });
        }
        let mut piped = Input::Unknown;
        for stage in &pipeline.stages {
            let index = self.script.commands.len();
            self.subshell(|walker| walker.stage(stage, start, mem::take(&mut piped)))?;
            if let (Kind::Simple { .. }, Some([only])) = (&stage.kind, self.script.commands.get(index..)) {
                piped = only.printed();
            }
        }
        Ok(Flow::at(start))
    }

    fn stage(&mut self, stage: &Stage<'_>, start: &Directories, input: Input) -> Walked {
        let mut streams = Streams { input, output: None };
        for redirection in &stage.redirections {
            self.redirection(redirection, start, &mut streams)?;
        }
        let mut flow = match &stage.kind {
            Kind::Simple { assignments, words } => self.simple(assignments, words, start, streams)?,
            Kind::Subshell(list) => {
                self.subshell(|walker| walker.list(list, start))?;
                Flow::at(start)
            }
            Kind::Group(list) => self.list(list, start)?,
            Kind::If { branches, otherwise } => self.if_clause(branches, otherwise, start)?,
            Kind::Loop { condition, body } => self.repeated(&[condition, body], start)?,
            Kind::For { name, values, body } => {
                self.loop_variable(name, values.as_deref(), start)?;
                self.repeated(&[body], start)?
            }
            Kind::Case { subject, arms } => self.case_clause(subject, arms, start)?,
            Kind::Test(words) => {
                words.iter().try_for_each(|word| self.effects(word, start))?;
                Flow::at(start)
            }
            Kind::Function { name, body } => {
                self.doubt(Reason::Function, name);
                self.stage(body, &Directories::Unknown, Input::Unknown)?;
                self.wander()
            }
        };
        if !stage.redirections.is_empty() {
            // A command whose redirection fails does not run.
            flow.failure = union(flow.failure.as_ref(), Some(start));
        }
        Ok(flow)
    }

    fn if_clause(
        &mut self,
        branches: &[(List<'_>, List<'_>)],
        otherwise: &List<'_>,
        start: &Directories,
    ) -> Walked {
        let (mut flow, mut here) = (Flow::default(), start.clone());
        for (condition, body) in branches {
            let tested = self.list(condition, &here)?;
            flow.add(&self.list(body, tested.success.as_ref().unwrap_or(&here))?);
            here = tested.failure.unwrap_or(here);
        }
        flow.add(&self.list(otherwise, &here)?);
        Ok(flow)
    }

    fn case_clause(&mut self, subject: &RawWord<'_>, arms: &[Arm<'_>], start: &Directories) -> Walked {
        self.effects(subject, start)?;
        let (mut flow, mut here) = (Flow::at(start), start.clone());
        for arm in arms {
            arm.patterns.iter().try_for_each(|pattern| self.effects(pattern, &here))?;
            let after = self.list(&arm.body, &here)?;
            if let Some(end) = after.either().filter(|_| arm.falls_through) {
                here = here.union(&end);
            }
            flow.add(&after);
        }
        Ok(flow)
    }

    /// A loop that changes directory starts each round somewhere else, so all that is in it may run anywhere.
    fn repeated(&mut self, lists: &[&List<'_>], start: &Directories) -> Walked {
        let (commands, files) = (self.script.commands.len(), self.script.files.len());
        let had_moved = mem::take(&mut self.shell.has_moved);
        for list in lists {
            self.list(list, start)?;
        }
        if !mem::replace(&mut self.shell.has_moved, had_moved) {
            return Ok(Flow::at(start));
        }
        for command in self.script.commands.iter_mut().skip(commands) {
            command.directories = Directories::Unknown;
        }
        for file in self.script.files.iter_mut().skip(files) {
            file.directories = Directories::Unknown;
        }
        self.may_abort(&Directories::Unknown);
        Ok(self.wander())
    }

    fn wander(&mut self) -> Flow {
        self.shell.has_moved = true;
        Flow::at(&Directories::Unknown)
    }

    fn may_abort(&mut self, here: &Directories) {
        self.shell.aborts = union(self.shell.aborts.as_ref(), Some(here));
    }
}

// Simple commands, and their words.
impl Walker<'_> {
    fn simple(
        &mut self,
        assignments: &[RawWord<'_>],
        raw_words: &[RawWord<'_>],
        here: &Directories,
        streams: Streams,
    ) -> Walked {
        let declares = raw_words.first().and_then(RawWord::bare).is_some_and(is_declaration);
        let mut words = Vec::with_capacity(raw_words.len());
        for raw in raw_words {
            self.effects(raw, here)?;
            // Braces make `export a={b,c}$d` ordinary words again.
            if declares && raw.is_assignment() && !raw.has_bare('{') {
                words.push(self.expander.value(raw));
            } else {
                self.expander.argument(raw, &mut words);
            }
        }
        for raw in assignments {
            self.effects(raw, here)?;
            let element = || raw.leading_name().map(|(name, _)| Assignment::of_unknown_value(name));
            if let Some(assignment) = builtins::assignment(&self.expander.value(raw)).or_else(element) {
                self.assign(assignment, here);
            }
        }
        if words.is_empty() {
            return Ok(Flow::at(here));
        }
        let action = builtins::action(&words);
        let is_read_through = matches!(action, Action::Evaluates(_) | Action::StartsShell { .. })
            && !matches!(words.first().and_then(Word::literal), Some("builtin" | "command"));
        let index = self.script.commands.len();
        let flow = self.act(action, &words, here)?;
        self.script
            .commands
            .insert(index, Command { words, directories: here.clone(), is_read_through, streams });
        Ok(flow)
    }

    fn act(&mut self, action: Action<'_>, words: &[Word], here: &Directories) -> Walked {
        match action {
            Action::None => {}
            Action::Enters(path) => {
                self.shell.has_moved = true;
                return Ok(Flow { success: Some(here.enter(path)), failure: Some(here.clone()) });
            }
            Action::Wanders => return Ok(self.wander()),
            Action::Exits => return Ok(Flow::default()),
            Action::MayAbort => self.may_abort(here),
            Action::Assigns(assignments) => assignments.into_iter().for_each(|one| self.assign(one, here)),
            Action::Evaluates(script) => {
                let was_in_eval = mem::replace(&mut self.shell.in_eval, true);
                let mut flow = self.nested(|walker| walker.text(&script, here))?;
                self.shell.in_eval = was_in_eval;
                flow.failure = union(flow.failure.as_ref(), self.shell.aborts.as_ref());
                return Ok(flow);
            }
            Action::StartsShell { script, is_bash } => {
                let outer = mem::take(&mut self.expander.needs_bash);
                self.text_in_subshell(script, here)?;
                if mem::replace(&mut self.expander.needs_bash, outer) && !is_bash {
                    self.doubt(Reason::Dialect, &quote(words));
                }
            }
            Action::RunsLater(script) => {
                self.doubt(Reason::Setting, &quote(words));
                self.text_in_subshell(script, &Directories::Unknown)?;
                return Ok(self.wander());
            }
            Action::Doubt(reason) => {
                self.doubt(reason, &quote(words));
                return Ok(self.wander());
            }
        }
        Ok(Flow::at(here))
    }

    fn text_in_subshell(&mut self, text: &str, here: &Directories) -> Walked<()> {
        self.subshell(|walker| walker.nested(|walker| walker.text(text, here)))
    }

    fn loop_variable(
        &mut self,
        name: &str,
        values: Option<&[RawWord<'_>]>,
        here: &Directories,
    ) -> Walked<()> {
        let mut words = Vec::new();
        for raw in values.unwrap_or_default() {
            self.effects(raw, here)?;
            self.expander.argument(raw, &mut words);
        }
        if words.is_empty() {
            self.assign(Assignment::of_unknown_value(name), here);
        }
        for word in words {
            self.budget.spend(name.len())?;
            self.assign(Assignment { name: name.to_owned(), value: word.literal().map(String::from) }, here);
        }
        Ok(())
    }

    fn assign(&mut self, assignment: Assignment, here: &Directories) {
        if let Some(reason) = builtins::doubt_about(&assignment) {
            self.doubt(reason, &assignment.name);
        }
        self.expander.note(&assignment);
        // The variable may be read-only.
        self.may_abort(here);
        self.script.assignments.push(assignment);
    }

    /// Lists what expanding the word does.
    fn effects(&mut self, word: &RawWord<'_>, here: &Directories) -> Walked<()> {
        for expansion in word.expansions() {
            if expansion.variable.is_none() {
                self.may_abort(here);
            }
            for effect in &expansion.effects {
                match effect {
                    Effect::Runs(list) => self.subshell(|walker| walker.list(list, here))?,
                    Effect::RunsText(text) => self.text_in_subshell(text, here)?,
                    Effect::Assigns(name) => self.assign(Assignment::of_unknown_value(name), here),
                    Effect::Reads(name) => self.script.variables_read.push(name.clone()),
                    Effect::Evaluates => self.doubt(Reason::Evaluation, word.source),
                }
            }
        }
        Ok(())
    }

    fn doubt(&mut self, reason: Reason, part: &str) {
        self.script.doubts.push(Unknown::new(reason, part));
    }
}

// Redirections.
impl Walker<'_> {
    fn redirection(
        &mut self,
        redirection: &Redirection<'_>,
        here: &Directories,
        streams: &mut Streams,
    ) -> Walked<()> {
        let text = |word: Word| word.literal().map_or(Input::Unknown, |text| Input::Text(text.into()));
        let source = match &redirection.target {
            Target::Read(raw) => self.open(raw, &[Access::Read], here)?,
            Target::Write(raw) => self.open(raw, &[Access::Write], here)?,
            Target::ReadWrite(raw) => self.open(raw, &[Access::Read, Access::Write], here)?,
            Target::Copy(raw) => self.copy(raw, here)?,
            Target::Close => Input::Unknown,
            Target::HereString(raw) => {
                self.effects(raw, here)?;
                text(self.expander.value(raw))
            }
            Target::Heredoc { body, is_quoted } => match body.get().map_or("", String::as_str) {
                body if *is_quoted => Input::Text(body.into()),
                body => {
                    self.budget.spend(body.len())?;
                    let raw = parser::heredoc(body, self.depth)?;
                    self.effects(&raw, here)?;
                    text(self.expander.value(&raw))
                }
            },
        };
        match (&redirection.descriptor, source) {
            (Descriptor::Number(0), source) => streams.input = source,
            (Descriptor::Number(1), Input::File(path)) => streams.output = Some(path.to_string()),
            (Descriptor::Number(_), _) => {}
            (Descriptor::Variable(name), _) => self.assign(Assignment::of_unknown_value(name), here),
        }
        Ok(())
    }

    fn copy(&mut self, raw: &RawWord<'_>, here: &Directories) -> Walked<Input> {
        let word = self.expander.value(raw);
        if word.literal().is_some_and(|text| is_number(text.strip_suffix('-').unwrap_or(text))) {
            return Ok(Input::Unknown);
        }
        // Bash takes any other word for a file, and expands it a second time.
        let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '/' | '.' | '_' | '-');
        if !word.literal().is_some_and(|text| text.chars().all(is_plain)) {
            self.doubt(Reason::Evaluation, raw.source);
        }
        self.expander.needs_bash = true;
        self.open(raw, &[Access::Write], here)
    }

    fn open(&mut self, raw: &RawWord<'_>, accesses: &[Access], here: &Directories) -> Walked<Input> {
        self.effects(raw, here)?;
        let mut words = Vec::new();
        self.expander.argument(raw, &mut words);
        let path = match words.pop() {
            Some(path @ (Word::Literal(_) | Word::Unknown(_))) if words.is_empty() => path,
            _ => Word::Unknown(Unknown::new(Reason::Pattern, raw.source)),
        };
        let source = path.literal().map_or(Input::Unknown, |path| Input::File(path.into()));
        match &path {
            Word::Literal(path) if path == "/dev/null" => return Ok(source),
            Word::Unknown(unknown) if unknown.reason == Reason::ProcessSubstitution => return Ok(source),
            Word::Literal(path) if path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/") => {
                self.doubt(Reason::Network, path);
            }
            _ => {}
        }
        for access in accesses {
            self.script.files.push(OpenedFile {
                path: path.clone(),
                access: *access,
                directories: here.clone(),
            });
        }
        Ok(source)
    }
}
