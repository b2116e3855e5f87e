! An out-of-core solver with direct-access scratch, sequential records and a listing: records STEPS
program records
  implicit none
  integer, parameter :: width = 3000, blocks = 24
  real(8) :: column(width), setting, total
  integer :: steps, step, block, sweep, status, bytes
  integer :: deck, scratch, history, listing
  character(16) :: word
  logical :: stop_asked

  call get_command_argument(1, word)
  read (word, *) steps
  total = 0
  open (newunit=deck, file='deck.txt', status='old', action='read')
  do
    read (deck, *, iostat=status) setting
    if (status /= 0) exit
    total = total + setting
  end do
  close (deck)

  column = 1/total
  inquire (iolength=bytes) column
  open (newunit=scratch, file='integrals.tmp', access='direct', recl=bytes, status='replace')
  open (newunit=history, file='history.bin', form='unformatted', status='replace')
  do block = 1, blocks
    write (scratch, rec=block) column
  end do

  do step = 1, steps
    do block = 1, blocks
      read (scratch, rec=mod(7*block, blocks) + 1) column
      do sweep = 1, 150
        column = cos(column + block)
      end do
      write (scratch, rec=block) column
      write (history) step, block, column
    end do
    open (newunit=listing, file='listing.txt', position='append')
    write (listing, '(i6, 4es16.8)') step, column(1:4)
    close (listing)
    inquire (file='STOP', exist=stop_asked)
    if (stop_asked) exit
  end do

  rewind (history)
  do
    read (history, iostat=status) step, block, column
    if (status /= 0) exit
    total = total + sum(column)
  end do
  close (history)
  close (scratch, status='delete')
  print *, total
end program
