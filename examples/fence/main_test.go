package main

func Example() {
	main()
	// Output:
	// Ann reads 0 and is paused
	// Bob gets the lock and deposits 20
	// Ann wakes and deposits 10: refused: a later holder has been here
	// Ann releases: penstock: the lock is lost, or is about to expire
	// The balance is 20
}
