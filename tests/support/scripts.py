"""Random bash scripts from a seed, for holding the reader of shell to bash itself."""

import random

TEXTS = ("A", "B", "C", "D")
NUMBERS = ("N", "M")
START = "A=a B='b c' C= N=2 M=3; unset D; L=(x 'y z'); export A\n"
# `show` is a program to the reader. For bash it is a function that prints its words and the exported variables.
SHOW = r"""
show() { printf '%s\1' "$@"; for _n in A B C D; do [[ -v $_n && ${!_n@a} == *x* ]] && printf '%s\2' "$_n=${!_n}"; done
  printf '\0'; }
maybe() { (( (CHOICES >> $1) & 1 )); }
"""


class Writer:
    """With `undecided`, some tests are a program whose status the reader cannot know."""

    def __init__(self, seed, undecided=False):
        self.random, self.undecided = random.Random(seed), undecided
        self.functions = []

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def name(self):
        return self.pick(*TEXTS)

    def plain(self):
        return self.pick("x", "mlx5_0", "a/b.c", "--tp", "0,1", "-e", "k=v", "/x/", ":", "b-c", "_", "7")

    def arithmetic(self, depth=2):
        if depth == 0:
            return self.pick("1", "2", "8", "N", "$M", "${N}", "0x10", "010", "${#L[@]}")
        left, right = self.arithmetic(depth - 1), self.arithmetic(depth - 1)
        operator = self.pick("+", "-", "*", "<", ">=", "==", "&&", "||", "&", "|")
        space = self.pick("", " ")
        return self.pick(
            f"{left}{space}{operator} {right}", f"({left}) {operator} {right}", f"{left} / 3", f"{left} % 5",
            f"{left} ? {right} : 4", f"-({left})", left,
        )  # fmt: skip

    def reference(self):
        name, other = self.name(), self.pick(self.plain, f"${self.name()}", f'"${self.name()}"', "p q")
        return self.pick(
            f"${name}/", f"${name}:", f"${{{name}}}", f"${{{name}:-{other}}}", f"${{{name}-{other}}}",
            f"${{{name}:+{other}}}", f"${{{name}:={self.plain()}}}", f"${{{name}%/*}}", f"${{{name}##*/}}",
            f"${{{name}#?}}", f"${{{name}//x/y}}", f"${{{name}:1:2}}", f"${{#{name}}}", f"${{{name}^^}}",
            f"$(({self.arithmetic()}))", "${L[0]}", "${L[1]}", "${L[*]}", "${#L[@]}", f'$(echo x "${name}")',
            f"`echo y ${name}`", f'$(printf "%s," ${name} z)', f'$(echo "${name}" | cut -d/ -f2)', "$1", "$#", "$N,",
        )  # fmt: skip

    def word(self):
        def quoted():
            return '"' + "".join(self.pick(self.reference, self.plain, " ", "\\$", "'") for _ in range(3)) + '"'

        choices = (self.plain, self.plain, self.reference, self.reference, quoted, "'$A b'", "\\ ")
        return "".join(self.pick(*choices) for _ in range(self.random.randint(1, 4)))

    def words(self):
        space = self.pick(" ", " \\\n  ")
        choices = (
            self.word,
            self.word,
            f"${self.name()}",
            '"${L[@]}"',
            "${L[@]}",
            '"$@"',
            '"${L[@]:1}"',
            "n{1..3}",
            '""',
        )
        return space.join(self.pick(*choices) for _ in range(self.random.randint(1, 3)))

    def test(self):
        if self.undecided and self.random.random() < 0.6:
            return f"maybe {self.random.randrange(3)}"
        name = self.name()
        return self.pick(
            f'[ -z "${name}" ]', f'[ -n "${name}" -a $N -gt 1 ]', f'[ "${name}" = x ]', f"[[ ${name} == *x* ]]",
            f'[[ -n ${name} && ( $N -le 2 || "$A" != a ) ]]', f"[[ ! ${name} ]]", f"(( {self.arithmetic(1)} ))",
            f'test "${name}" != "$B"', f'! [ "${name}" ]', "true", "false", f'[ "${name}" ] && [ $M -eq 3 ]',
        )  # fmt: skip

    def simple(self):
        name = self.name()
        return self.pick(
            lambda: f"{name}={self.word()}", lambda: f"export {name}={self.word()}", lambda: f"{name}+={self.word()}",
            f"export {name}", f"unset {name}", f"export -n {name}",
            lambda: f"{self.pick(*NUMBERS)}=$(({self.arithmetic()}))", "((N++))", "let M+=2",
            lambda: f"L=({self.words()} last)", lambda: f"L+=(\n  {self.word()} # a note\n)", "shift",
            lambda: f"set -- {self.words()}", f'eval "{name}=\\$N"',
            lambda: f"{self.pick(*self.functions, ':')} {self.words()}", self.shown, self.shown, self.shown,
        )  # fmt: skip

    def shown(self):
        if self.undecided:
            return ":"
        return self.pick("", "", f"{self.name()}={self.plain()} ") + f"show {self.words()}" + self.pick("", " 2>&1")

    def block(self, depth):
        return "\n".join(self.statement(depth - 1) for _ in range(self.random.randint(1, 3)))

    def statement(self, depth):
        if depth <= 0:
            return self.simple()
        return self.pick(
            self.simple, self.simple,
            lambda: f"if {self.test()}; then\n{self.block(depth)}\nfi",
            lambda: f"if {self.test()}; then :; elif {self.test()}; then "
            f"\n{self.block(depth)}\nelse\n{self.simple()}\nfi",
            lambda: f"{self.test()} {self.pick('&&', '||')} {self.simple()}",
            lambda: f'case "${self.name()}" in\n  a|x*) {self.simple()} ;;\n  "") {self.simple()}\n;;\n  *) : ;;\nesac',
            lambda: f"for {self.name()} in p 'q r'; do\n{self.test()} && {self.pick('break', 'continue')}\n"
            f"{self.block(depth)}\ndone",
            lambda: f"for ((i{depth}=0; i{depth}<2; i{depth}++)); do\n{self.block(depth)}\ndone",
            lambda: f"(\n{self.block(depth)}\n)",
        )  # fmt: skip

    def script(self):
        text = START + "set -- one 'two words'\n"
        for name in ("f", "g"):
            body = f"local {self.name()}={self.word()}\n{self.test()} && return\n{self.block(2)}"
            text += f"{name}() {{\n{body}\n}}\n"
            self.functions.append(name)
        text += "\n".join(self.statement(2) for _ in range(6))
        return text + '\nshow "$A" "$B" "$C" "$D" "$N" "$M"\n'
