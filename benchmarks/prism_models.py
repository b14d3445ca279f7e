"""Models in PRISM's language, of the kinds that users write. `seed` moves their holes, walls and jumps."""

MOVES = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}


def _step(dx, dy):
    return f"(x'=max(0,min(N-1,x+{dx})))&(y'=max(0,min(N-1,y+{dy})))".replace("+-", "-")


def _walk(size, ahead, guard, rest):
    """A move goes ahead with the chance `ahead`, and else to either side."""
    side = round((1 - ahead) / 2, 12)
    commands = "\n".join(
        f"[{name}] {guard} -> {ahead}:{_step(dx, dy)} + {side}:{_step(dy, dx)} + {side}:{_step(-dy, -dx)};"
        for name, (dx, dy) in MOVES.items()
    )
    module = f"module walker\nx:[0..N-1] init 0; y:[0..N-1] init 0;\n{commands}\nendmodule"
    return f'mdp\nconst int N={size};\n{rest}\n{module}\nlabel "goal" = x=N-1 & y=N-1;\n'


def _scatter(seed, one_in):
    return f"mod(mod(x*x*31+y*y*17+x*y*7+x*{seed % 89 + 3}+y*{seed % 97 + 5},1009),{one_in})=0 & x+y>4 & x+y<2*N-6"


def grid(size, seed):
    """The cheapest way across a slippery field with patches of mud."""
    costs = f'rewards "cost"\ntrue : 1;\n{_scatter(seed, 5)} : 9;\nendrewards'
    return _walk(size, 0.8, "true", "") + costs, 'R{"cost"}min=? [ F "goal" ]'


def lake(size, seed):
    """The safest way across ice with holes."""
    return _walk(size, 0.6, "!hole", f"formula hole = {_scatter(seed, 7)};"), 'Pmax=? [ F "goal" ]'


def gambler(goal, stakes):
    commands = "\n".join(
        f"[stake{k}] c>={k} & c+{k}<={goal} -> 0.49:(c'=c+{k}) + 0.51:(c'=c-{k});" for k in range(1, stakes + 1)
    )
    return f"mdp\nmodule gambler\nc:[0..{goal}] init {goal // 2};\n{commands}\nendmodule", f"Pmax=? [ F c={goal} ]"


def jumps(states, seed):
    """Three actions with three scattered successors each, and a chance of 1 in 50 that play ends."""

    def jump(k):
        return f"(s'=mod(s*{101 + 26 * k}+{seed % 1000 + 7 * k}+floor(s/{3 + k}),{states}))"

    commands = "\n".join(
        f"[a{a}] s<{states} -> 0.5:{jump(3 * a)} + 0.3:{jump(3 * a + 1)} + 0.18:{jump(3 * a + 2)} + 0.02:(s'={states});"
        for a in range(3)
    )
    paid = "\n".join(f"[a{a}] true : mod(s*{37 + 6 * a}+{a},101);" for a in range(3))
    text = f'mdp\nmodule m\ns:[0..{states}] init 0;\n{commands}\nendmodule\nrewards "r"\n{paid}\nendrewards'
    return text, f'R{{"r"}}max=? [ F s={states} ]'


def queues(room):
    """One server chooses between two queues, until both are empty."""
    arrivals = f"0.2:(a'=min(a+1,{room})) + 0.15:(b'=min(b+1,{room}))"
    text = f"""mdp
module server
a:[0..{room}] init {room // 2}; b:[0..{room}] init {room // 2};
[first] a>0 -> {arrivals} + 0.55:(a'=a-1) + 0.1:true;
[second] b>0 -> {arrivals} + 0.45:(b'=b-1) + 0.2:true;
endmodule
rewards "waiting" true : a+2*b; endrewards"""
    return text, 'R{"waiting"}min=? [ F a+b=0 ]'


def transfer(packets):
    """Packets cross a lossy link, fast or with care, and a window of 8 starts again after three losses."""
    text = f"""mdp
module sender
sent:[0..{packets}] init 0; lost:[0..3] init 0;
[fast] sent<{packets} & lost<3 -> 0.7:(sent'=sent+1)&(lost'=0) + 0.3:(lost'=lost+1);
[careful] sent<{packets} & lost<3 -> 0.95:(sent'=sent+1)&(lost'=0) + 0.05:(lost'=lost+1);
[restart] lost=3 -> (sent'=sent-mod(sent,8))&(lost'=0);
endmodule
rewards "time" [fast] true : 1; [careful] true : 2; [restart] true : 5; endrewards"""
    return text, f'R{{"time"}}min=? [ F sent={packets} ]'
