func.func @fibonacci(%n: !tally.num) -> !tally.num {
  %zero = tally.constant 0
  %one = tally.constant 1
  %last:2 = tally.repeat %n times from %zero, %one {
  ^bb0(%a: !tally.num, %b: !tally.num):
    %sum = tally.add %a, %b
    tally.give %b, %sum
  }
  return %last#0 : !tally.num
}

// How many steps of halving, or of tripling and adding one, lead from %start to 1.
func.func @collatz(%start: !tally.num) -> !tally.num {
  %zero = tally.constant 0
  %one = tally.constant 1
  %two = tally.add %one, %one
  %three = tally.add %two, %one
  tally.goto ^test(%start, %zero)
^test(%n: !tally.num, %steps: !tally.num):
  %more = tally.compare %n above %one
  tally.branch %more ? ^step : ^done
^step:
  %half = tally.divide %n by 2
  %back = tally.mul %two, %half
  %even = tally.compare %back equal %n
  %next = tally.if %even {
    tally.give %half
  } else {
    %triple = tally.mul %n, %three
    %odd = tally.add %triple, %one
    tally.give %odd
  }
  %count = tally.add %steps, %one
  tally.goto ^test(%next, %count)
^done:
  return %steps : !tally.num
}
