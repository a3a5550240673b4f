! Ends the program unless the claim holds. Valid in fixed and free form.
      subroutine expect(holds, claim)
      logical holds
      character(len=*) claim
      if (holds) return
      write (0, *) 'wrong: ', claim
      error stop 1
      end
